"""Looks inside an FMU through FMPy's Model Exchange calls, with no solver and none of our own importer."""

import shutil
from contextlib import contextmanager
from ctypes import POINTER, c_double

import fmpy
import numpy as np


class Probe:
    def __init__(self, instance, description):
        self.instance = instance
        self.references = {variable.name: variable.valueReference for variable in description.modelVariables}
        self.states = [unknown.variable.derivative.name for unknown in description.derivatives]
        self.start = self._vector(instance.getContinuousStates)

    def _vector(self, getter):
        values = np.zeros(len(self.states))
        getter(values.ctypes.data_as(POINTER(c_double)), len(values))
        return values

    def __getitem__(self, name):
        return self.instance.getReal([self.references[name]])[0]

    def __setitem__(self, name, value):
        self.instance.setReal([self.references[name]], [value])

    def nominals(self):
        return self._vector(self.instance.getNominalsOfContinuousStates)

    def move_to(self, state):
        self.instance.setContinuousStates(np.array(state).ctypes.data_as(POINTER(c_double)), len(state))

    def rates(self, state):
        self.move_to(state)
        return self._vector(self.instance.getDerivatives)

    def jacobian(self):
        steps = np.diag(1e-6 * self.nominals())
        return np.array([self.rates(self.start + d) - self.rates(self.start - d) for d in steps]).T / (
            2 * np.diag(steps)
        )

    def modes(self):
        """The frequencies of oscillation in Hz, rising."""
        return np.sort([root.imag / (2 * np.pi) for root in np.linalg.eigvals(self.jacobian()) if root.imag > 1e-3])

    def settle(self):
        """Move a linear model to where it rests under its present inputs."""
        state, jacobian = self.start, self.jacobian()
        for _ in range(3):
            state = state - np.linalg.solve(jacobian, self.rates(state))
        self.move_to(state)


@contextmanager
def probed(fmu, values=None):
    description, folder = fmpy.read_model_description(fmu), fmpy.extract(fmu)
    instance = fmpy.instantiate_fmu(folder, description, "ModelExchange")
    try:
        references = {variable.name: variable.valueReference for variable in description.modelVariables}
        instance.setupExperiment()
        for name, value in (values or {}).items():
            instance.setReal([references[name]], [value])
        instance.enterInitializationMode()
        instance.exitInitializationMode()
        instance.newDiscreteStates()
        instance.enterContinuousTimeMode()
        yield Probe(instance, description)
    finally:
        instance.freeInstance()
        shutil.rmtree(folder)
