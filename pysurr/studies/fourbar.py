"""A four-bar linkage on one cylinder: the first study of the universal hydraulic surrogate's paper."""

from pathlib import Path

from cosim.progress import Progress
from pysurr.studies._hydraulics import run_study
from pysurr.studies._machines import Axis, Study, commands
from pysurr.studies.demo import Outcome

STUDY = Study(
    name="fourbar",
    title="A hydraulic four-bar linkage, driven by a force law",
    text="A valve and a cylinder turn the crank of a four-bar linkage, as in “Simulation-Driven Universal Surrogates "
    "of Coupled Mechanical Systems” by Khadim et al. Two force laws take the place of the hydraulics: the paper's "
    "affine one, and pysurr's default. As in the paper, the seals have no friction. The linkage's dimensions and the "
    "manoeuvre are this project's own, and the published times are from another computer.",
    examples="fourbar",
    axes=(Axis("actuator", "fourbar_actuator", "u", "z", "dz", (1.1, 1.8), (2.06, 0.75)),),
    manoeuvre=commands(
        u=[
            *((0, 0), (0.2, 0), (0.4, 9), (2.2, 9), (2.5, 0), (4.5, 0), (4.7, -10), (9.5, -10), (9.8, 0)),
            *((12.5, 0), (12.7, 4), (14, 4), (14.3, 10), (16.5, 10), (16.8, -5), (18.5, -5), (18.7, 0), (22, 0)),
        ]
    ),
    links=(("crankPivot.frame", "crankEnd.b", "pins.link2", "rockerPivot.frame"),),
    cylinders=(("cylinderBase.frame", "eye.b"),),
    published_speed_up=52,
)


def study(folder: Path, seed: int, progress: Progress) -> Outcome:
    return run_study(STUDY, folder, seed, progress)
