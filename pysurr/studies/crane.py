"""A forestry crane on two cylinders: the second study of the universal hydraulic surrogate's paper."""

from pathlib import Path

from cosim.progress import Progress
from pysurr.studies._hydraulics import run_study
from pysurr.studies._machines import Axis, Study, commands
from pysurr.studies.demo import Outcome

STUDY = Study(
    name="crane",
    title="A forestry crane, driven by two force laws",
    text="Two valves and cylinders lift and tilt the booms of a PATU 655 crane, as in “Simulation-Driven Universal "
    "Surrogates of Coupled Mechanical Systems” by Khadim et al. Force laws take the place of the hydraulics: the "
    "paper's affine one, and pysurr's default. As in the paper, the booms are rigid and the seals have no friction, "
    "so this is no validated twin of the real crane. The manoeuvre is this project's own, and the published times "
    "are from another computer.",
    examples="crane_hydraulics",
    axes=(
        Axis("lift", "crane_lift", "u_lift", "z_lift", "dz_lift", (0.82, 1.355), (1.29, 2.80)),
        Axis("tilt", "crane_tilt", "u_tilt", "z_tilt", "dz_tilt", (1.05, 1.83), (6.72, 4.26)),
    ),
    manoeuvre=commands(
        u_lift=[(0, 0), (0.2, 0), (0.45, 9), (3.6, 9), (3.9, 0), (6, 0), (6.2, -8), (8.8, -8), (9, 0), (12, 0)],
        u_tilt=[
            *((0, 0), (0.8, 0), (1, -7), (3.4, -7), (3.6, 0), (5.6, 0)),
            *((5.8, 9), (8.4, 9), (8.7, -4), (10.2, -4), (10.4, 0), (12, 0)),
        ],
    ),
    links=(
        (
            "liftBase.frame",
            "pillarTop.frame",
            "liftEye.b",
            "bracketPin.b",
            "boomEnd.b",
            "tiltBase.b",
            "pillarTop.frame",
        ),
        ("boomEnd.b", "tiltLug.b", "load", "boomEnd.b"),
        ("bracketPin.b", "brackets.link2", "tiltLug.b"),
    ),
    cylinders=(("liftBase.frame", "liftEye.b"), ("tiltBase.b", "brackets.link2")),
    published_speed_up=8.5,
)


def study(folder: Path, seed: int, progress: Progress) -> Outcome:
    return run_study(STUDY, folder, seed, progress)
