"""The reference models, by the names that users know them by."""

from pathlib import Path

from pysurr.bundled_files import bundled

LIBRARY = "PySurr"

CLASSES = {
    "beam": "Beam",
    "spring": "Spring",
    "bicycle": "Bicycle.OneAxis",
    "bicycle4": "Bicycle.FourAxes",
    "shock": "Bicycle.Shock",
    "shock4": "Bicycle.FourAxisShock",
    "duffing": "Duffing",
    "crane": "Crane.Machine",
    "crane_mechanism": "Crane.Mechanism",
    "crane_lift": "Crane.LiftActuator",
    "crane_tilt": "Crane.TiltActuator",
    "fourbar": "FourBar.Machine",
    "fourbar_mechanism": "FourBar.Mechanism",
    "fourbar_actuator": "FourBar.Actuator",
    "arm": "Arm.Machine",
    "arm_mechanism": "Arm.Mechanism",
    "arm_actuator": "Arm.Actuator",
    "storeys": "ThreeStoreys.Frame",
    "storeys_specimen": "ThreeStoreys.Specimen",
    "storeys_servo": "ThreeStoreys.Servo",
}


def library_folder() -> Path:
    return bundled("models") / LIBRARY


def class_name(name: str) -> str:
    return f"{LIBRARY}.Reference.{CLASSES[name]}"
