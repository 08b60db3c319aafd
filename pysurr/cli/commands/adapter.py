from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pysurr.cli.terminal import assignments, value_range

_LINK = "The way to the rig (choose one)"


def command(
    output: Annotated[Path, Option("--output", "-o", help="The FMU to write.", show_default=False)],
    source: Annotated[Path | None, Argument(help="A TOML file that describes the rig.", show_default=False)] = None,
    commands: Annotated[
        list[str] | None, Option("--command", metavar="NAME=LO:HI", help="A command and its limits, in frame order.")
    ] = None,
    measures: Annotated[
        list[str] | None,
        Option("--measure", metavar="NAME[=LO:HI]", help="A measurement, and limits that stop a test."),
    ] = None,
    units: Annotated[list[str] | None, Option("--unit", metavar="NAME=UNIT", help="A channel's unit.")] = None,
    rates: Annotated[
        list[str] | None,
        Option(
            "--rate",
            metavar="NAME=MAX",
            help="A command's greatest change per second (else its range in 20 ms, a tenth per step).",
        ),
    ] = None,
    udp: Annotated[str | None, Option(metavar="HOST:PORT", rich_help_panel=_LINK, help="pysurr's UDP frame.")] = None,
    tcp: Annotated[str | None, Option(metavar="HOST:PORT", rich_help_panel=_LINK, help="OpenFresco's TCP.")] = None,
    serial: Annotated[str | None, Option(metavar="DEVICE", rich_help_panel=_LINK, help="A serial line.")] = None,
    driver: Annotated[str | None, Option(metavar="FILE.py:CLASS", rich_help_panel=_LINK, help="Your class.")] = None,
    baud: Annotated[int | None, Option(help="Of the serial line (115200).")] = None,
    timeout: Annotated[float | None, Option(help="Seconds of silence that stop a test (0.5).")] = None,
    resend: Annotated[float | None, Option(help="Seconds until a frame is sent again (0.05); 0 for never.")] = None,
    step: Annotated[float | None, Option(help="The step that the FMU suggests to its host.")] = None,
) -> None:
    """Build the FMU that commands a test rig and reads its measurements."""
    from cosim.errors import InputError
    from pysurr.cli.channels import numbers
    from pysurr.hil.adapter import adapter

    def channels(option: str, items: list[str] | None) -> dict[str, tuple[float, float] | None]:
        parts = [(name.strip(), text) for name, _, text in (item.partition("=") for item in items or [])]
        if len(dict(parts)) < len(parts):
            raise InputError(f"{option} names a channel twice. Give each its own name.")
        return {name: value_range(option, name, text) if text else None for name, text in parts}

    adapter(
        source,
        output=output,
        udp=udp,
        tcp=tcp,
        serial=serial,
        driver=driver,
        commands=channels("--command", commands),
        measures=channels("--measure", measures),
        units=assignments("--unit", units),
        rates=numbers("--rate", rates),
        baud=baud,
        timeout=timeout,
        resend=resend,
        step=step,
    )
    print(f"Wrote {output}. Running it moves the rig.")
