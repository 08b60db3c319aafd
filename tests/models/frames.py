"""A plane frame by the textbook: shape functions integrated at Gauss points, and dense matrices."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy.linalg import eigh

LINEAR = [Polynomial(c) for c in ([1, -1], [0, 1])]
HERMITE = [Polynomial(c) for c in ([1, 0, -3, 2], [0, 1, -2, 1], [0, 0, 3, -2], [0, 0, -1, 1])]


def _gram(shapes, derivative):
    points, weights = np.polynomial.legendre.leggauss(4)
    values = np.array([shape.deriv(derivative)((points + 1) / 2) for shape in shapes])
    return values * weights / 2 @ values.T


def element(start, end, area, inertia, modulus, density):
    length = np.hypot(*(end - start))
    cos, sin = (end - start) / length
    axial, bending = np.ix_([0, 3], [0, 3]), np.ix_([1, 2, 4, 5], [1, 2, 4, 5])
    k, m = np.zeros((2, 6, 6))
    k[axial], m[axial] = modulus * area / length * _gram(LINEAR, 1), density * area * length * _gram(LINEAR, 0)
    k[bending] = modulus * inertia / length**3 * _gram(HERMITE, 2)
    m[bending] = density * area * length * _gram(HERMITE, 0)
    local = np.kron(np.eye(2), [[cos, sin, 0], [-sin, cos, 0], [0, 0, length]])
    return local.T @ k @ local, local.T @ m @ local


class Frame:
    """Node i, counted from 1, has the rows 3i - 3 to 3i - 1. The last row is the hinge's own rotation."""

    def __init__(self, nodes, members, hinged, held, modulus, density):
        size = 3 * len(nodes) + 1
        self.K, self.M = np.zeros((2, size, size))
        for index, (a, b, area, inertia) in enumerate(members):
            rows = [*range(3 * a - 3, 3 * a), *range(3 * b - 3, 3 * b)]
            if index == hinged:
                rows[2] = size - 1
            k, m = element(nodes[a - 1], nodes[b - 1], area, inertia, modulus, density)
            self.K[np.ix_(rows, rows)] += k
            self.M[np.ix_(rows, rows)] += m
        self.free = np.setdiff1d(np.arange(size), held)

    def along(self, node, direction):
        vector = np.zeros(len(self.K))
        vector[3 * node - 3 : 3 * node - 1] = direction
        return vector

    def deflection(self, load):
        result = np.zeros(len(load))
        result[self.free] = np.linalg.solve(self.K[np.ix_(self.free, self.free)], load[self.free])
        return result

    def modes(self):
        free = np.ix_(self.free, self.free)
        return np.sqrt(eigh(self.K[free], self.M[free], eigvals_only=True)) / (2 * np.pi)
