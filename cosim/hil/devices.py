"""What the master knows of adapter FMUs: which they are, and how to stop their rigs from inside or outside a run."""

import contextlib
import json
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cosim.errors import InputError, RunError
from cosim.fmu.describe import describe
from cosim.fmu.description import Description
from cosim.fmu.member import Setup
from cosim.hil.runtime import wire
from cosim.hil.runtime.guard import JOURNAL, Guard, outcome_of_stop
from cosim.hil.runtime.links import TCP_OUTLIVES_A_CRASH, open_link
from cosim.process import Process

VERSION = 1
TOOL = "pysurr adapter with PythonFMU"
DRIVER_STOP_SECONDS = 20.0

Config = dict[str, Any]

_starting = threading.local()


def is_adapter(description: Description) -> bool:
    """Whether running this FMU moves hardware."""
    return description.tool == TOOL


def refuse_adapters(fmus: Iterable[Path]) -> None:
    """For jobs that run FMUs many times, in parallel or with inputs of their own choosing."""
    for fmu in fmus:
        if is_adapter(describe(fmu)):
            raise InputError(
                f"{fmu} is an adapter that moves a test rig, and this job would drive it as it pleases. "
                "Use a model of the specimen in its place, or record a log with `pysurr run` and work from that."
            )


def configuration(setup: Setup) -> Config:
    """An adapter's link and channels, with the parameters that this run sets."""
    from cosim.fmu.archive import Archive

    path = setup.description.path
    with Archive(path) as archive, archive.open("resources/adapter.json") as file:
        config: Config = json.load(file)
    if config["version"] > VERSION:
        raise InputError(f"{path} has format version {config['version']}, which is newer than this pysurr. Upgrade.")
    return config | {name: setup.values[name][0] for name in ("address", "timeout", "resend") if name in setup.values}


@contextlib.contextmanager
def announcements() -> Iterator[list[Guard]]:
    """The guards of the adapters that are instantiated in the block. pythonfmu runs them in this very interpreter."""
    _starting.guards = []
    try:
        yield _starting.guards
    finally:
        del _starting.guards


def announce(guard: Guard) -> None:
    getattr(_starting, "guards", []).append(guard)


def is_moving(journal: memoryview) -> bool:
    """Whether a rig has had a command and no stop."""
    return bool(wire.HEADER.unpack_from(journal, JOURNAL.size)[0] == wire.STEP)


def stop_for_dead_worker(config: Config, journal: memoryview) -> str:
    """Stop a rig whose adapter no longer can, and say how that went."""
    address = config["address"]
    if config["protocol"] == "tcp":
        outcome = outcome_of_stop(False) if TCP_OUTLIVES_A_CRASH else "cut off without a stop, so stop it by hand"
        return f"The rig at {address} was {outcome}."
    frame = wire.stop_frame(bytes(journal[JOURNAL.size :][: wire.frame_format(len(config["commands"])).size]))
    try:
        if config["protocol"] == "driver":
            _stop_in_new_process(config, frame)
            confirmed = True
        else:
            try:
                confirmed = Stopper().stop(config | {"local_port": JOURNAL.unpack_from(journal)[0]}, frame)
            except RunError:  # the adapter's port, which a rig may insist on, is taken
                confirmed = Stopper().stop(config | {"local_port": 0}, frame)
    except RunError as error:
        return f"The rig at {address} was NOT STOPPED, so stop it by hand: {error}."
    return f"The rig at {address} was {outcome_of_stop(confirmed)}."


class Stopper:
    def stop(self, config: Config, frame: bytes) -> bool:
        try:
            with contextlib.closing(open_link(config)) as link:
                return link.stop(frame)
        except Exception as error:
            raise RunError(str(error)) from None


def _stop_in_new_process(config: Config, frame: bytes) -> None:
    """The driver may be what crashed or hung."""
    process = Process(f"{__name__}:Stopper")
    limit = threading.Timer(DRIVER_STOP_SECONDS, process.kill)
    limit.start()
    try:
        process.call("stop", config, frame)
    finally:
        limit.cancel()
        process.close()
