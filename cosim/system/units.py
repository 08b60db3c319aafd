"""Converts between units, by their declared base units or else by their names.

Names follow Modelica's grammar (`N.m`, `m/s2`, `kg.m-3`) or the way people type them (`N*m`, `m/s^2`, `°C`).
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from cosim.errors import InputError
from cosim.fmu.description import BASE_UNITS, Unit

_PREFIXES = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "h": 1e2, "da": 1e1, "d": 1e-1, "c": 1e-2, "m": 1e-3}
_PREFIXES |= {"u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}

# Spellings, and what they are worth in units defined before them.
_PREFIXABLE: dict[str, tuple[float, str]] = {
    "g": (1e-3, "kg"),
    "Hz": (1, "1/s"),
    "N Newton Newtons": (1, "kg.m/s2"),
    "Pa": (1, "N/m2"),
    "J Nm Ws": (1, "N.m"),
    "Ns": (1, "N.s"),
    "Nms": (1, "N.m.s"),
    "W VA var": (1, "J/s"),
    "V Volt Volts": (1, "W/A"),
    "As": (1, "A.s"),
    "F": (1, "A.s/V"),
    "Ohm ohm Ω": (1, "V/A"),
    "S": (1, "A/V"),
    "Wb Vs": (1, "V.s"),
    "T": (1, "Wb/m2"),
    "H": (1, "Wb/A"),
    "l L": (1e-3, "m3"),
    "bar": (1e5, "Pa"),
    "Wh": (3600, "J"),
    "Ah": (3600, "A.s"),
    "sec secs second seconds Sec Second Seconds sek sekunden": (1, "s"),
    "meter meters metre metres": (1, "m"),
}
_PLAIN: dict[str, tuple[float, str]] = {
    "C": (1, "A.s"),
    "millisecond milliseconds": (1e-3, "s"),
    "microsecond microseconds": (1e-6, "s"),
    "min minute minutes": (60, "s"),
    "h hr hour hours": (3600, "s"),
    "d day days": (86400, "s"),
    "radian radians": (1, "rad"),
    "deg ° degree degrees": (math.pi / 180, "rad"),
    "rev": (2 * math.pi, "rad"),
    "rpm RPM": (1, "rev/min"),
    "rps": (1, "rev/s"),
    "% percent": (1e-2, "1"),
    "ppm": (1e-6, "1"),
    "t tonne": (1e3, "kg"),
    "in inch": (0.0254, "m"),
    "ft": (0.3048, "m"),
    "mi": (1609.344, "m"),
    "mph": (1, "mi/h"),
    "kph": (1, "km/h"),
    "kn knot knots": (1852, "m/h"),
    "lb lbm": (0.45359237, "kg"),
    "lbf": (9.80665, "lb.m/s2"),
    "kgf": (9.80665, "N"),
    "kip": (1e3, "lbf"),
    "psi": (1, "lbf/in2"),
    "atm": (101325, "Pa"),
    "degC °C ℃": (1, "K"),
    "degF °F degRk": (5 / 9, "K"),
}
_OFFSETS = dict.fromkeys(("degC", "°C", "℃"), 273.15) | dict.fromkeys(("degF", "°F"), 459.67 * 5 / 9)
_SUPERSCRIPTS = str.maketrans("⁻¹²³⁴", "-1234")
_TOKEN = re.compile(r"([^\d\s.*·⋅/()^+-]+|1|\))(?:\^?([+-]?\d)|\^\(([+-]?\d)\))?(?!\d)|[/(]|[\s.*·⋅]+")
_NO_UNIT = ("", "-", "[-]", "[]", "none", "None")
_LONGEST_NAME = 64
_GRAVITIES = {"g": "kgf/kg", "G": "kgf/kg", "mg": "kgf/t"}

Size = tuple[float, tuple[int, ...]]
"""A factor to SI, and the exponents of the base units."""
_ONE: Size = 1.0, (0,) * len(BASE_UNITS)


def conversion(source: Unit | None, target: Unit | None, relative: bool = False) -> tuple[float, float]:
    """`gain` and `offset` such that `value in target = gain·value in source + offset`.

    A value with no unit passes unchanged. A `relative` one, such as a temperature rise, takes no offset.
    """
    if source is None or target is None or source == target or {source.name, target.name} & set(_NO_UNIT):
        return 1.0, 0.0
    old, new = _defined(source), _defined(target)
    old, new = _as_gravity(old, new), _as_gravity(new, old)
    # An angle is a pure number: exporters disagree on whether to declare it.
    if old.exponents is None or new.exponents is None or old.exponents[:-1] != new.exponents[:-1]:
        if source.name == target.name:
            return 1.0, 0.0
        unknown = [unit.name for unit in (old, new) if unit.exponents is None]
        cause = f"'{unknown[0]}' is not a known unit" if unknown else "they measure different things"
        raise InputError(f"Cannot convert '{source.name}' to '{target.name}': {cause}.")
    if _counts_cycles(old, new) or _counts_cycles(new, old):
        raise InputError(f"Cannot convert '{source.name}' to '{target.name}': it is unclear whether 2π applies.")
    gain = old.factor / new.factor
    return 1.0 if math.isclose(gain, 1) else gain, 0.0 if relative else (old.offset - new.offset) / new.factor


@lru_cache(maxsize=1024)
def parse_unit(name: str) -> Unit:
    """The unit of that name, whose exponents are None if the name is not understood."""
    bare = name.strip(" []")
    size = _size(bare) if len(bare) <= _LONGEST_NAME else None
    return Unit(name) if size is None else Unit(name, size[1], size[0], _OFFSETS.get(bare, 0.0))


def _defined(unit: Unit) -> Unit:
    named = parse_unit(unit.name)
    if unit.exponents is None or not unit.factor:
        return named
    # Exporters write an empty BaseUnit for what they do not know, or leave out its factor and offset.
    bare = not unit.offset and (unit.factor == 1 or bool(named.offset))
    if bare and named.exponents and (not any(unit.exponents) or unit.exponents[:-1] == named.exponents[:-1]):
        return named
    return Unit(unit.name) if bare and not any(unit.exponents) else unit


def _as_gravity(unit: Unit, other: Unit) -> Unit:
    """Opposite an acceleration, g is not the gram."""
    if unit.name in _GRAVITIES and other.name not in _GRAVITIES and other.exponents == parse_unit("m/s2").exponents:
        return parse_unit(_GRAVITIES[unit.name])
    return unit


def _counts_cycles(rate: Unit, speed: Unit) -> bool:
    """Whether a frequency such as Hz or 1/min meets an angular speed."""
    angular = parse_unit(speed.name).exponents
    return bool(angular and angular[-1] and re.fullmatch(r".?Hz|1/(min|h)|min-1", rate.name))


def _times(size: Size, other: Size, power: int) -> Size:
    return size[0] * other[0] ** power, tuple(a + power * b for a, b in zip(size[1], other[1], strict=True))


def _size(name: str) -> Size | None:
    text = name.translate(_SUPERSCRIPTS)
    tokens = list(_TOKEN.finditer(text))
    if not tokens or sum(len(token[0]) for token in tokens) != len(text):
        return None
    outer: list[tuple[Size, int]] = []
    size, sign = _ONE, 1  # all that follows a slash divides, as people mean by J/kg K
    for token in tokens:
        if token[0] == "/":
            sign = -1
        elif token[0] == "(":
            outer.append((size, sign))
            size, sign = _ONE, 1
        elif token[1]:
            part = _symbol(token[1])
            if token[1] == ")" and outer:
                part, (size, sign) = size, outer.pop()
            if part is None:
                return None
            try:
                size = _times(size, part, sign * int(token[2] or token[3] or 1))
            except ArithmeticError:
                return None
    return size if not outer and 0 < size[0] < math.inf else None


def _symbol(symbol: str) -> Size | None:
    if symbol == "1":
        return _ONE
    if known := _defined_symbol(symbol, _PREFIXABLE | _PLAIN):
        return known
    for prefix, factor in _PREFIXES.items():
        if symbol.startswith(prefix) and (known := _defined_symbol(symbol.removeprefix(prefix), _PREFIXABLE)):
            return factor * known[0], known[1]
    return None


def _defined_symbol(symbol: str, definitions: Mapping[str, tuple[float, str]]) -> Size | None:
    if symbol in BASE_UNITS:
        return 1.0, tuple(int(symbol == base) for base in BASE_UNITS)
    for spellings, (factor, meaning) in definitions.items():
        if symbol in spellings.split() and (size := _size(meaning)):
            return factor * size[0], size[1]
    return None
