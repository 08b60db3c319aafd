import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pysurr.sampling.excitation import SHAPES, Channel, excite, multisine


@given(st.integers(0, 10_000), st.sampled_from(list(SHAPES)), st.integers(21, 3000), st.floats(1e-4, 0.5))
def test_signals_stay_in_their_ranges(seed, shape, rows, highest):
    channels = [Channel("heat", 280, 320, 280), Channel("gear", -1, 3, 0, whole=True)]
    heat, gear = excite(np.random.default_rng(seed), channels, [shape] * 2, rows, highest).T
    assert len(heat) == rows
    assert 280 <= heat.min() <= heat.max() <= 320
    assert set(gear) <= {-1, 0, 1, 2, 3}


def test_runs_reach_both_ends_and_also_stay_small():
    random = np.random.default_rng(0)
    runs = [excite(random, [Channel("u", -4, 6, 0)], [shape], 1000, 0.05) for shape in list(SHAPES) * 10]
    assert (np.min(runs), np.max(runs)) == (-4, 6)
    assert min(map(np.ptp, runs)) < 2.5


def test_a_multisine_keeps_to_its_band():
    power = np.abs(np.fft.rfft(multisine(np.random.default_rng(0), 4000, 0.02))) ** 2
    assert power[81:].sum() < 0.01 * power.sum()
