import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.exporters.support import play, started
from tests.surrogates.examples import EXAMPLES, assert_agree, excitation

ONE_OF_EACH_KIND = ["linear-oscillator", "linear-sampled", "narx-5-8-1", "valve"]
# In hundredths of the grid's step, so that some fall on grid points and most do not.
moments = st.sets(st.integers(1, 20).map(lambda tick: 100 * tick) | st.integers(1, 2000), max_size=12)


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
@settings(max_examples=25)
@given(changes=moments, extra_stops=moments)
def test_inputs_that_change_off_the_grid_give_one_answer_in_both_wrappers(name, changes, extra_stops):
    surrogate = EXAMPLES[name]
    changes = np.array(sorted(changes | {0, 2050}))
    stops = np.union1d(changes, np.array(list(extra_stops), dtype=int))
    inputs = excitation(surrogate, len(changes))
    held = inputs[np.searchsorted(changes, stops, side="right") - 1]
    expected = play(started(surrogate, "fmi2", inputs), surrogate, inputs, changes * surrogate.step / 100)
    for wrapper in ("fmi2", "pythonfmu"):
        actual = play(started(surrogate, wrapper, inputs), surrogate, held, stops * surrogate.step / 100)
        assert_agree(actual[np.isin(stops, changes)], expected)
