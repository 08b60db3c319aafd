"""Picks the kind of member that a setup calls for."""

from cosim.fmu.member import Member, Setup
from cosim.fmu.values import Texts


def new_member(setup: Setup, texts: Texts) -> Member:
    if setup.isolated:
        from cosim.fmu.isolated import Isolated

        return Isolated(setup, texts)
    if setup.solver:
        from cosim.fmu.integration.member import Integrated

        return Integrated(setup, texts)
    from cosim.fmu.instance import new_instance

    return new_instance(setup, texts)
