"""Models and logs that no part of pysurr was tuned to."""

import uuid
import zipfile
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from scipy.signal import butter, lfilter

import pysurr
from pysurr.surrogates.definition import Port, Surrogate

STIFFNESS, DAMPING, HARDENING = 400.0, 2.0, 5e3
NOISE_SEED = 100
"""Not that of any input, or the noise would be a function of it."""


def lag_fmu(path="lag.fmu"):
    """y' = 1 - y + u/2, so every member of a ring settles at 2 whatever the master."""
    arrays = {"A": -1, "B": 0.5, "c": 1, "C": 1, "D": 0, "d": 0, "x0": 0}
    lag = Surrogate(family="linear", arrays=arrays, inputs=[Port("u")], outputs=[Port("y")], step=0.01, continuous=True)
    return pysurr.export(lag, path, platforms=["host"])


def ring(fmu, count):
    system = pysurr.System()
    for index in range(count):
        system.add(f"m{index}", fmu).connect(f"m{index}.y", f"m{(index + 1) % count}.u")
    return system


def chain_model(masses, hardening=HARDENING, push=1.0):
    """Unit masses in a row, joined by hardening springs and by dampers. The last is pushed by f and by a wave."""
    path = Path(f"Chain{masses}.mo")
    path.write_text(f"""model Chain{masses}
  constant Integer n = {masses};
  parameter Real k = {STIFFNESS}, c = {DAMPING}, h = {hardening};
  input Real f(start = 0);
  output Real tip = x[n];
  Real x[n](each start = 0, each fixed = true, each nominal = 0.01);
  Real v[n](each start = 0, each fixed = true, each nominal = 0.1);
  Real stretch[n] = x - cat(1, {{0}}, x[1:n - 1]);
  Real pull[n] = k*stretch + h*stretch.^3 + c*(v - cat(1, {{0}}, v[1:n - 1]));
equation
  der(x) = v;
  der(v) = cat(1, pull[2:n], {{f + {push!r}*10*sin(7*time)}}) - pull;
  annotation(experiment(StopTime = 10, Interval = 0.01, Tolerance = 1e-6));
end Chain{masses};
""")
    return path


def chain_fmu(masses, **options):
    return pysurr.build(chain_model(masses, **options), output=f"chain{masses}.fmu")


def chain_tip(masses, times, force, hardening=HARDENING):
    """The same equations, solved by SciPy."""

    def rates(time, state):
        stretch, speed = (np.diff(part, prepend=0) for part in (state[:masses], state[masses:]))
        pull = STIFFNESS * stretch + hardening * stretch**3 + DAMPING * speed
        return np.concatenate([state[masses:], np.diff(pull, append=force(time))])

    start = np.zeros(2 * masses)
    return solve_ivp(rates, (0, times[-1]), start, "LSODA", times, rtol=1e-10, atol=1e-13).y[masses - 1]


def waves(times):
    return sum(3 * np.sin(frequency * times + frequency**2) for frequency in (2.3, 5.9, 11.3, 19.1, 31.7))


def noisy(signal):
    return signal + 0.01 * signal.std() * np.random.default_rng(NOISE_SEED).normal(size=len(signal))


def plant_log(rows, seed, saturating=False):
    """Two inputs and the clean output of a fourth-order filter, at 100 Hz."""
    a, b = lfilter(*butter(1, 0.5), np.random.default_rng(seed).normal(size=(2, rows)))
    drive = np.tanh(a) + 0.3 * a * b if saturating else a
    y = lfilter([0, 0.05, 0.03], [1, -1.7, 0.85], drive) + lfilter([0, 0.1, -0.08], [1, -1.2, 0.8], b)
    return pysurr.Table(np.arange(rows) / 100, {"a": a, "b": b, "y": y})


def disguise(fmu):
    """Change an FMU's bytes, so that no cache knows it."""
    with zipfile.ZipFile(fmu, "a") as archive:
        archive.writestr(f"documentation/{uuid.uuid4().hex}.txt", "")
