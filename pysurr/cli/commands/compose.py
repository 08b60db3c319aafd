from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pysurr.cli.terminal import assignments, progress_display


def command(
    source: Annotated[str, Argument(help="The machine: a .mo file, a package's folder, fourbar or crane.")],
    laws: Annotated[
        list[str], Option("--law", metavar="ACTUATOR=LAW.fmu", help="An actuator, and the fitted law to replace it.")
    ],
    output: Annotated[Path, Option("-o", help="The FMU to write. Its Modelica model goes beside it.")],
    model: Annotated[str | None, Option(metavar="CLASS", help="The class, where there are several.")] = None,
    library: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A library that the model uses, or a folder of them.")
    ] = None,
    values: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a parameter.")] = None,
    record: Annotated[
        list[str] | None, Option(metavar="NAME", help="A further variable to make an output, such as lift.F.")
    ] = None,
    name: Annotated[str | None, Option(help="Of the new model and its .mo file (MACHINE_surrogate).")] = None,
) -> None:
    """Replace a Modelica machine's hydraulic actuators by fitted laws, and make one FMU of the whole."""
    from pysurr.fitting.hydraulic.compose import compose

    with progress_display() as progress:
        machine = compose(
            source,
            assignments("--law", laws),
            model=model,
            library=library or (),
            values=assignments("--set", values),
            record=record or (),
            name=name,
            output=output,
            progress=progress,
        )
    print(machine)
    print(f"Wrote {output} and {output.with_name(f'{machine.surrogate.name}.mo')}.")
