"""`pysurr rig`: a virtual test rig in a process of its own."""

import contextlib
import gc
import math
import os
import signal
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cosim.errors import InputError, RunError
from cosim.files import PathLike
from cosim.fmu.describe import describe
from cosim.hil import servers
from cosim.hil.devices import is_adapter
from cosim.hil.plant import Bench, Plant, bench, specimen_system
from cosim.process import Process, ProcessDied
from cosim.signals.table import Table
from cosim.system.system import System, Value

WATCHDOG_SECONDS = 1.0
INTERRUPT_SECONDS = 10.0

Flaw = Mapping[str, float] | float | None


@dataclass(frozen=True, eq=False)
class Session:
    """One test, as the rig saw it."""

    table: Table
    """A row for each frame, with its commands and the true values of the measurements."""
    fault: str | None
    """Why the rig stopped by itself; None if the master stopped it."""
    ignored: int
    """Packets that were repeated, malformed or from another sender."""


class Rig:
    """A running virtual rig. After each test it starts afresh and waits for the next, until it is closed."""

    def __init__(self, setup: Bench, protocol: str, arguments: tuple[Any, ...]) -> None:
        self.protocol, self.commands, self.measures = protocol, list(setup.commands), list(setup.measures)
        self.units = setup.units
        """By channel. Values cross the wire in them, so an adapter must declare the same."""
        self._process = Process(f"{__name__}:_Station", setup, protocol, arguments, Path.cwd())
        self.moves_hardware = any(is_adapter(describe(each.fmu)) for each in setup.system.components.values())
        self._calls = ThreadPoolExecutor(1)
        try:
            self.address, self._pid = self._call("open")
        except BaseException:
            self.close()
            raise
        self._sessions: list[Future[Session]] = []
        self._serve_next()

    def _call(self, method: str) -> Any:
        try:
            return self._process.call(method)
        except ProcessDied as death:
            log = "".join(f"\n  {line}" for line in list(self._process.log))
            raise RunError(f"The virtual rig {death}.{log}") from None

    def _serve_next(self) -> None:
        def serve() -> Session:
            session: Session = self._call("serve")
            with contextlib.suppress(RuntimeError):  # closed meanwhile
                if not self.moves_hardware:  # that stands where the test left it, and not at its start
                    self._serve_next()
            return session

        self._sessions.append(self._calls.submit(serve))

    def wait(self, timeout: float | None = None) -> Session:
        """The next test that has ended."""
        if not self._sessions:
            raise RunError(
                "A rig that moves hardware serves one test. Return the actuator to its start, and start anew."
            )
        session = self._sessions[0].result(timeout)
        del self._sessions[0]
        return session

    def interrupt(self) -> Session:
        """End the test that is under way, stopping any hardware, and return it. This needs POSIX signals."""
        os.kill(self._pid, signal.SIGINT)
        return self.wait(INTERRUPT_SECONDS)

    def close(self) -> None:
        self._calls.shutdown(wait=False)
        if self.moves_hardware:
            self._process.dismiss()
        self._process.kill()
        self._calls.shutdown()
        self._process.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def rig(
    source: System | PathLike,
    *,
    udp: str | None = None,
    tcp: str | None = None,
    serial: str | None = None,
    opensees: str | None = None,
    actuator: PathLike | None = None,
    connect: Mapping[str, str] | None = None,
    commands: Sequence[str] | None = None,
    measures: Sequence[str] | None = None,
    values: Mapping[str, Value] | None = None,
    noise: Flaw = None,
    quantisation: Flaw = None,
    delay: Flaw = None,
    loss: float = 0.0,
    watchdog: float | None = None,
    start: float | None = None,
    step: float | None = None,
    baud: int = 115200,
    stiffness: Sequence[float] | None = None,
    seed: int = 0,
) -> Rig:
    """Start a rig with an FMU or a scenario as its specimen. Use it in a `with` block; its `address` is ready.

    An address is HOST:PORT, or a port on the loopback interface; by default UDP on a free one. `connect` maps inputs
    to the outputs that drive them. `noise` (a standard deviation), `quantisation` and `delay` (seconds) are by channel;
    a single number applies to all measurements, or for the delay to all commands. `loss` is the share of packets lost
    in each direction. The FMUs take one step per frame, unless `step` gives them their own.
    """
    addresses = {"udp": udp, "tcp": tcp, "serial": serial, "opensees": opensees}
    chosen = {protocol: str(address) for protocol, address in addresses.items() if address is not None} or {"udp": "0"}
    if len(chosen) > 1:
        raise InputError(f"A rig speaks one protocol. Choose between {' and '.join(chosen)}.")
    ((protocol, address),) = chosen.items()
    if not 0 <= loss < 1 or (loss and protocol in ("tcp", "opensees")):
        raise InputError(
            "The loss is a share of the packets, from 0 to below 1, and only UDP and serial lines have any."
        )
    if watchdog is not None and not 0 < watchdog < math.inf:
        raise InputError(f"The watchdog must be a number of seconds above 0, not {watchdog}.")
    if watchdog is None and protocol != "opensees":  # an analysis may think for as long as it likes
        watchdog = WATCHDOG_SECONDS
    system = specimen_system(source, actuator, connect or {}, values or {}).configure(start=start, step=step)
    setup = bench(system, commands, measures, {"noise": noise, "quantisation": quantisation, "delay": delay}, seed)
    arguments = {"udp": (watchdog, loss, seed), "serial": (baud, watchdog, loss, seed)}
    return Rig(setup, protocol, (address, *arguments.get(protocol, (watchdog, stiffness))))


class _Station:
    """Lives in the rig's process."""

    def __init__(self, setup: Bench, protocol: str, arguments: tuple[Any, ...], folder: Path) -> None:
        os.chdir(folder)
        self._setup = setup
        kinds: dict[str, Any] = {"udp": servers.Udp, "serial": servers.Serial}
        try:
            self._server: servers.Server = kinds.get(protocol, servers.Tcp)(*arguments)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"The rig cannot listen on {arguments[0]}: {cause}. Choose another address.") from None
        self._plant: Plant | None = None

    def open(self) -> tuple[str, int]:
        self._plant = Plant(self._setup)
        gc.collect()
        gc.disable()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return self._server.address, os.getpid()

    def serve(self) -> Session:
        if self._plant is None:
            self.open()
        assert self._plant is not None
        plant, fault = self._plant, None
        try:
            with plant.simulation:
                self._server.serve(plant)
        except (RunError, InputError) as error:
            fault = str(error).rstrip(".")
        except KeyboardInterrupt:
            fault = "it was interrupted"
        self._plant = None
        return Session(plant.log(), fault, self._server.ignored)

    def abandon(self) -> None:
        if self._plant:
            self._plant.simulation.stop_rigs()
