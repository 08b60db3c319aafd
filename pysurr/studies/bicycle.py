"""A bicycle frame with a nonlinear shock absorber: the second study of the hybrid-simulation paper."""

from pathlib import Path

from cosim.progress import Progress
from pysurr.studies import _hybrid
from pysurr.studies._folder import examples, lay_out
from pysurr.studies.demo import Outcome

PAPER = _hybrid.Paper(
    mse={
        "bicycle_hardening": {"uAx": 0.0101, "uAy": 0.0144, "uBx": 0.0145, "uBy": 0.0115},
        "bicycle_softening": {"uAx": 0.0134, "uAy": 0.0225, "uBx": 0.0250, "uBy": 0.0225},
    },
    captions={"bicycle_hardening": "Hardening shock", "bicycle_softening": "Softening shock"},
    size="27 neurons",
    training="3 days",
    speed_up=5.4,
)
_TEXT = (
    "A full-suspension steel frame with 73 degrees of freedom is loaded on its saddle and handlebar. Its shock "
    "absorber is the specimen of a hybrid test, held in two directions at both ends, as in “Application of Artificial "
    "Neural Networks in Hybrid Simulation”. Each surrogate learns from runs with linear shocks only, and then takes "
    "the frame's place with two cubic ones. The paper's method is run here too; its search picks a network by these "
    "very cases. The sections and loads are the paper's, but the frame's geometry is this project's own, and the "
    "published times are from another computer."
)


def prepare(folder: Path, progress: Progress) -> None:
    """The FMUs, the recipe and the scenarios."""
    lay_out(examples("bicycle"), folder)
    _hybrid.build_models(["bicycle4", "shock4"], folder, progress)


def study(folder: Path, seed: int, progress: Progress) -> Outcome:
    prepare(folder, progress)
    fits = _hybrid.both_methods("bicycle", PAPER, folder, seed, 900, progress)
    title = "Hybrid simulation of a bicycle frame with a nonlinear shock absorber"
    return _hybrid.conclude("bicycle", title, _TEXT, PAPER, *fits, progress)
