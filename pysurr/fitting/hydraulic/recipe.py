"""The tables [rig] and [cylinder] of a recipe, in SI units."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from pysurr.fitting.recipe import Finite, Positive

NotNegative = Annotated[Finite, Field(ge=0)]
# Data sheets use mm, bar, MPa and ms, and most such figures would pass for a very odd cylinder.
_PLAUSIBLE = {
    "closed_length": (0, 60, "metres"),
    "hose_bore": (0, 0.5, "metres"),
    "hose_length": (0, 200, "metres"),
    "rated_drop": (1e4, 1e9, "pascals"),
    "rod_pressure": (1e4, 1e9, "pascals"),
    "oil_modulus": (1e7, 1e11, "pascals"),
    "spool_lag": (0, 1, "seconds"),
}
_FASTEST_PISTON = 50.0


class Roles(BaseModel, extra="forbid"):
    """The actuator FMU's variables, where neither their units nor their names tell which is which."""

    command: str | None = None
    length: str | None = None
    speed: str | None = None
    start_force: str | None = None
    force: str | None = None


class RigRecipe(BaseModel, extra="forbid"):
    """Figures that are given go before those measured on the mechanism."""

    mechanism: Path | None = None
    values: dict[str, Any] = {}
    axes: dict[str, str] = {}
    """The mechanism's force inputs, each with the output that is its actuator's length."""
    axis: str | None = None
    """The force input that this actuator drives."""
    length: Finite | None = None
    mass: Positive | None = None
    static_force: Finite | None = None
    force_slope: Finite | None = None
    ports: Roles = Roles()


class Cylinder(BaseModel, extra="forbid"):
    """A cylinder on a closed-centre proportional valve, from their data sheets."""

    bore: Annotated[Positive, Field(le=5)]
    rod: Positive
    closed_length: Positive
    stroke: Annotated[Positive, Field(le=50)]
    rated_flow: Annotated[Positive, Field(le=1)]
    pump_pressure: Positive
    rated_drop: Positive = 35e5
    rated_command: Positive = 10.0
    spool_lag: Positive = 0.0045
    tank_pressure: NotNegative = 1e5
    rod_pressure: NotNegative | None = None
    hose_bore: Positive = 0.0127
    hose_length: Positive = 1.5
    oil_modulus: Positive = 1.65e9
    coulomb: NotNegative = 0.0
    viscous: NotNegative = 0.0

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.rod >= self.bore:
            raise ValueError("the rod must be thinner than the bore. Give both diameters in metres.")
        if self.pump_pressure < self.tank_pressure + 1e5:
            raise ValueError("pump_pressure must be at least 1e5 above tank_pressure. Give pressures in pascals.")
        for key, (low, high, unit) in _PLAUSIBLE.items():
            if (value := getattr(self, key)) is not None and value and not low <= value <= high:
                raise ValueError(f"{key} = {value:g} is not between {low:g} and {high:g}. Give it in {unit}.")
        if (speed := self.rated_flow / (math.pi / 4 * self.bore**2)) > _FASTEST_PISTON:
            raise ValueError(f"rated_flow would move the piston at {speed:.3g} m/s. Give it in m³/s: l/min / 60000.")
        return self

    def values(self) -> dict[str, float]:
        """As parameters of an FMU that has the library's ValveCylinder on its bench."""
        values = {
            "bore": self.bore,
            "rod": self.rod,
            "closedLength": self.closed_length,
            "stroke": self.stroke,
            "hoseBore": self.hose_bore,
            "hoseLength": self.hose_length,
            "oilModulus": self.oil_modulus,
            "ratedFlow": self.rated_flow,
            "pumpPressure": self.pump_pressure,
            "tankPressure": self.tank_pressure,
            "reliefPressure": 2.5 * self.pump_pressure,
            "rodPressure0": 0.3 * self.pump_pressure if self.rod_pressure is None else self.rod_pressure,
            "valve.ratedDrop": self.rated_drop,
            "valve.ratedVoltage": self.rated_command,
            "valve.limit": self.rated_command,
            "valve.lag": self.spool_lag,
            "cylinder.coulomb": self.coulomb,
            "cylinder.breakaway": self.coulomb,
            "cylinder.viscous": self.viscous,
        }
        return {f"actuator.{name}": value for name, value in values.items()}
