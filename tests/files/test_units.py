import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import constants

from cosim import InputError
from cosim.fmu.description import Unit
from cosim.system.units import conversion, parse_unit

KELVIN, NOTHING = (0, 0, 0, 0, 1, 0, 0, 0), (0,) * 8


@pytest.mark.parametrize(
    ("source", "target", "gain"),
    [
        ("mm", "m", 1e-3),
        ("kN", "N", 1e3),
        ("bar", "MPa", 0.1),
        ("rpm", "rad/s", math.pi / 30),
        ("rev/min", "1/s", math.pi / 30),
        ("deg", "1", constants.degree),
        ("N.m", "Nm", 1),
        ("kN*m/rad", "N.m", 1e3),
        ("l/min", "m3/s", 1 / 60_000),
        ("g/cm³", "kg.m-3", 1e3),
        ("m/s^2", "mm/s2", 1e3),
        ("kJ/(kg.K)", "J/kg K", 1e3),
        ("W/degC", "W/K", 1),
        ("km/h", "m/s", constants.kmh),
        ("psi", "Pa", constants.psi),
        ("kn", "mph", constants.knot / constants.mph),
        ("kWh", "MJ", 3.6),
        ("%", "1", 0.01),
        ("widgets", "widgets", 1),
        ("-", "m", 1),
    ],
)
def test_conversion_by_name(source, target, gain):
    assert conversion(Unit(source), Unit(target), False) == (pytest.approx(gain, rel=1e-14), 0)


def test_a_temperature_difference_takes_no_offset():
    assert conversion(Unit("degC"), Unit("degF"), False) == pytest.approx((1.8, 32))
    assert conversion(Unit("degC"), Unit("K"), True) == (1, 0)


def test_a_declared_unit_wins_over_its_name_unless_it_is_left_blank():
    assert conversion(Unit("C", KELVIN, 1, 273.15), Unit("K"), False) == (1, 273.15)
    assert conversion(Unit("degC", KELVIN), Unit("K", KELVIN), False) == (1, 273.15)
    assert conversion(Unit("degF", KELVIN, 5 / 9), Unit("degC", KELVIN), False) == pytest.approx((5 / 9, -160 / 9))
    assert conversion(Unit("bar", NOTHING), Unit("Pa"), False) == (1e5, 0)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [("m", "N", "different things"), ("furlong", "m", "not a known unit"), ("Hz", "rad/s", "2π"), ("rpm", "Hz", "2π")],
)
def test_refusals(source, target, cause):
    with pytest.raises(InputError, match=cause):
        conversion(Unit(source), Unit(target), False)


@given(st.text(alphabet="kmNs.*/()^-1290 ", max_size=12))
def test_any_name_parses_to_a_positive_factor_or_stays_unknown(name):
    assert 0 < parse_unit(name).factor < math.inf


def test_g_is_gravity_only_opposite_an_acceleration():
    assert conversion(Unit("g"), Unit("m/s2")) == pytest.approx((9.80665, 0))
    assert conversion(Unit("mm/s2"), Unit("g")) == pytest.approx((1 / 9806.65, 0))
    assert conversion(Unit("mg"), Unit("m/s2")) == pytest.approx((0.00980665, 0))
    assert conversion(Unit("g"), Unit("kg")) == pytest.approx((0.001, 0))
