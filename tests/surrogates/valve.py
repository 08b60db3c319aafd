"""A valve-driven mass that uses every operation that a family may use."""


def start(xp, m, u, p):
    return m.x0 + xp.vstack([0.1 * p, xp.zeros_like(p)])


def evolve(xp, m, x, u, p):
    speed = x[1:2, :]
    drive = xp.clip(u, -0.8, 0.8) * xp.sqrt(xp.maximum(1 - p * xp.sign(u), 0.1))
    drag = xp.where(speed > 0, 2 * speed, 3 * speed) + xp.abs(speed) * speed + xp.tanh(5 * speed)
    return m.gain * xp.vstack([speed, 20 * drive - drag - xp.sin(x[0:1, :])])


def outputs(xp, m, x, u, p):
    size = xp.sum(x**2, axis=0, keepdims=True) + xp.ones_like(p)
    return xp.vstack([x[[0], :], xp.log(size) + xp.minimum(xp.exp(u), 2) * xp.cos(xp.arctan(m.gain.T @ x))])
