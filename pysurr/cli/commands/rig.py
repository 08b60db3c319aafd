from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pysurr.cli.terminal import assignments

_LINK, _FLAWS = "Protocol (UDP on a free loopback port by default)", "Flaws"
_ADDRESS, _SIZE = "[HOST:]PORT", "[NAME=]SIZE"


def command(
    source: Annotated[Path, Argument(help="The specimen: an FMU or a scenario.", show_default=False)],
    output: Annotated[Path | None, Option("--output", "-o", help="Log the commands and true responses.")] = None,
    actuator: Annotated[Path | None, Option(help="An FMU between the commands and the specimen.")] = None,
    connect: Annotated[
        list[str] | None, Option(metavar="INPUT=OUTPUT", help="Such as specimen.u=actuator.x; equal names join anyway.")
    ] = None,
    commands: Annotated[list[str] | None, Option("--command", help="In frame order; else all free inputs.")] = None,
    measures: Annotated[list[str] | None, Option("--measure", help="In frame order; else all outputs.")] = None,
    values: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter.")] = None,
    watchdog: Annotated[float | None, Option(help="Seconds without a command that stop a test (1).")] = None,
    repeat: Annotated[bool, Option("--repeat", help="After a test, start afresh and wait for the next.")] = False,
    start: Annotated[float | None, Option(help="The master's start time, if it is not 0.")] = None,
    step: Annotated[float | None, Option(help="The FMUs' own step; else one step per frame.")] = None,
    udp: Annotated[str | None, Option(metavar=_ADDRESS, rich_help_panel=_LINK, help="pysurr's UDP frame.")] = None,
    tcp: Annotated[str | None, Option(metavar=_ADDRESS, rich_help_panel=_LINK, help="OpenFresco's TCP.")] = None,
    opensees: Annotated[str | None, Option(metavar=_ADDRESS, rich_help_panel=_LINK, help="For genericClient.")] = None,
    serial: Annotated[str | None, Option(metavar="DEVICE", rich_help_panel=_LINK, help="Or pty, to make one.")] = None,
    baud: Annotated[int, Option(rich_help_panel=_LINK, help="Of the serial line.")] = 115200,
    stiffness: Annotated[
        list[float] | None, Option(rich_help_panel=_LINK, help="The tangent that OpenSees is told, row by row.")
    ] = None,
    noise: Annotated[
        list[str] | None, Option(metavar=_SIZE, rich_help_panel=_FLAWS, help="Standard deviation.")
    ] = None,
    quantisation: Annotated[list[str] | None, Option(metavar=_SIZE, rich_help_panel=_FLAWS, help="Resolution.")] = None,
    delay: Annotated[
        list[str] | None, Option(metavar=_SIZE, rich_help_panel=_FLAWS, help="Seconds; unnamed, of all commands.")
    ] = None,
    loss: Annotated[float, Option(rich_help_panel=_FLAWS, help="The share of packets lost each way.")] = 0.0,
    seed: Annotated[int, Option(rich_help_panel=_FLAWS, help="For the noise and the losses.")] = 0,
) -> None:
    """Run a virtual test rig with any FMU as its specimen, or serve an FMU to OpenSees."""
    import os

    from cosim.errors import InputError, RunError
    from cosim.files import writable
    from cosim.hil.rig import rig
    from cosim.signals.write import check_table_path, write_table
    from pysurr.cli.channels import numbers_or_one

    if output:
        check_table_path(writable(output, source))
    with rig(
        source,
        udp=udp,
        tcp=tcp,
        serial=serial,
        opensees=opensees,
        actuator=actuator,
        connect=assignments("--connect", connect),
        commands=commands,
        measures=measures,
        values=assignments("--set", values),
        noise=numbers_or_one("--noise", noise),
        quantisation=numbers_or_one("--quantisation", quantisation),
        delay=numbers_or_one("--delay", delay),
        loss=loss,
        watchdog=watchdog,
        start=start,
        step=step,
        baud=baud,
        stiffness=stiffness,
        seed=seed,
    ) as running:
        if repeat and running.moves_hardware:
            raise InputError("Hardware stays where a test leaves it, so it cannot start afresh. Leave out --repeat.")
        sent, measured = (
            ", ".join(f"{name} [{running.units[name]}]" if name in running.units else name for name in names)
            for names in (running.commands, running.measures)
        )
        channels = f"Commands: {sent}. Measurements: {measured}."
        print(f"Listening on {running.address} ({running.protocol}). {channels}")
        print("Frames carry no names or units, so the other end must have these, in this order.", flush=True)
        tests = 0
        while not tests or repeat:
            tests, interrupted = tests + 1, False
            try:
                session = running.wait()
            except KeyboardInterrupt:
                if os.name != "posix":
                    raise
                session, interrupted = running.interrupt(), True
            if output and len(session.table):
                write_table(session.table, output.with_stem(f"{output.stem}-{tests}") if repeat else output)
            counts = f"after {len(session.table)} frames ({session.ignored} packets ignored)"
            if session.fault and not (repeat or interrupted):
                raise RunError(f"The rig stopped itself {counts}: {session.fault}.")
            print(f"Stopped {counts}: {session.fault or 'the master said so'}.", flush=True)
            if interrupted:
                raise KeyboardInterrupt
