"""Runs one job as a command, as a Python call and in each peer, and makes a row of the table."""

import contextlib
import json
import math
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

import pysurr

MOST_REPEATS, ENOUGH_SECONDS = 5, 1.0
LONG_SECONDS = 8.0
"""A first call that takes longer is not repeated, though it includes imports and compiling."""
SAMPLING_SECONDS = 0.02
HEADER = (
    "| Job | Tool | Command, s | Call, s | Peak, MB | Error, % | Our lead: command | Our lead: call |\n"
    + "|---" * 8
    + "|"
)
_OPTIONS = {"output": "-o", "values": "--set", "responses": "--response"}
_PLURALS = {"inputs", "outputs", "parameters", "laws", "commands", "measures", "platforms"}
_warm = set()
by_processor = False
"""Whether to count the processor time of all processes, which other jobs disturb less than the clock."""


def _now():
    if not by_processor:
        return time.perf_counter()
    seconds = time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:4])
    return seconds


def program(name):
    return Path(sys.executable).with_name(name)


@dataclass
class Peer:
    name: str
    job: str | None = None
    """A function in peers.py."""
    options: dict = field(default_factory=dict)
    python: Path = Path(sys.executable)
    command: Sequence | None = None
    """Its own command line for the job, if it has one."""
    patience: float = 25
    """Seconds after which its script is given up."""


@dataclass
class Job:
    label: str
    function: str
    arguments: Sequence = ()
    options: dict = field(default_factory=dict)
    peers: Sequence[Peer] = ()
    renew: Callable[[], object] = lambda: None
    """Changes the input before each run, so that no cache holds the answer."""
    error: Callable[[np.ndarray], float] | None = None
    """Of an answer, in percent."""
    answer: Callable = lambda result: result
    """Takes ours from what the function returned."""
    cold: bool = False
    """Whether to time only the command, and with an empty cache."""

    def command(self):
        words = [program("pysurr"), self.function, *self.arguments]
        for name, value in self.options.items():
            option = _OPTIONS.get(name, f"--{name[:-1] if name in _PLURALS else name}".replace("_", "-"))
            if isinstance(value, dict):
                value = [f"{key}={':'.join(map(str, np.atleast_1d(each)))}" for key, each in value.items()]
            for each in value if isinstance(value, list) else [value]:
                words += [option] if each is True else [option, each]
        return words


@dataclass
class Figures:
    command: float = math.inf
    call: float = math.inf
    megabytes: float = math.inf
    answer: object = None


def nrmse(truth):
    return lambda found: 100 * np.sqrt(np.mean((np.ravel(found) - truth) ** 2)) / np.ptp(truth)


def _repeats():
    began = time.perf_counter()
    for count in range(MOST_REPEATS):
        if time.perf_counter() - began < ENOUGH_SECONDS:
            yield count


def _process(command, watch_memory, patience=math.inf):
    """Seconds and peak megabytes. Watching costs time, so quick commands are watched only once."""
    peak, ended = 0, threading.Event()

    def watch():
        nonlocal peak
        while not ended.wait(max(SAMPLING_SECONDS, (time.perf_counter() - began) / 50)):
            with contextlib.suppress(psutil.Error):
                family = (parent := psutil.Process(process.pid)), *parent.children(recursive=True)
                peak = max(peak, sum(each.memory_info().rss for each in family))
                if not by_processor and time.perf_counter() - began > patience:
                    for each in family:
                        each.kill()

    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        if watch_memory:
            threading.Thread(target=watch).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = sum(usage[:2]) if by_processor else time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        ended.set()
        log.seek(0)
        said = log.read().decode()
    if process.returncode == -signal.SIGKILL and seconds > patience:
        raise TimeoutError
    # A fit that misses its tolerance exits with 1 too, and its error is in the table.
    if process.returncode and (process.returncode != 1 or "Error:" in said or "Traceback" in said):
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{said[-2000:]}")
    return seconds, peak / 1e6


def _time_command(command, figures, renew):
    for count in _repeats():
        renew()
        seconds, megabytes = _process(command, watch_memory=not count)
        figures.command, figures.megabytes = min(figures.command, seconds), megabytes or figures.megabytes


def _ours(job):
    figures = Figures()
    if job.cold:
        with tempfile.TemporaryDirectory() as cache:
            figures.command, figures.megabytes = _process(["env", f"PYSURR_CACHE={cache}", *job.command()], True)
        return figures
    if job.function in pysurr.__all__:
        function, kind = getattr(pysurr, job.function), (job.function, job.label.partition(",")[0])

        def call():
            job.renew()
            began = _now()
            result = function(*job.arguments, **job.options)
            figures.call = min(figures.call, _now() - began)
            return result

        if kind not in _warm:
            _warm.add(kind)
            result = call()
        for _ in () if LONG_SECONDS < figures.call < math.inf else _repeats():
            result = call()
        figures.answer = job.answer(result)
    _time_command(job.command(), figures, job.renew)
    return figures


def _theirs(peer):
    figures = Figures()
    for count in _repeats() if peer.job else ():
        script = [peer.python, Path(__file__).with_name("peers.py"), peer.job, json.dumps(peer.options, default=str)]
        script += ["--processor"] * by_processor
        seconds, megabytes = _process(script, not count, peer.patience)
        call, scoring, figures.answer = json.loads(Path("peer.json").read_text())
        figures.call = min(figures.call, call)
        if not peer.command:
            figures.command = min(figures.command, seconds - scoring)
            figures.megabytes = megabytes or figures.megabytes
    if peer.command:
        _time_command(peer.command, figures, lambda: None)
    return figures


def _number(value):
    return "" if value == math.inf else f"{value:,.0f}" if value >= 100 else f"{value:.{2 + (value >= 0.1)}g}"


def _lead(ours, theirs):
    if math.inf in (ours, theirs):
        return ""
    return f"{_number(theirs / ours)}×" if theirs >= ours else f"**{theirs / ours:.2g}×, a loss**"


def report(job):
    def row(label, tool, figures, leads):
        error = job.error(np.asarray(figures.answer)) if job.error and figures.answer is not None else math.inf
        numbers = map(_number, (figures.command, figures.call, figures.megabytes, error))
        return f"| {' | '.join([label, tool, *numbers, *leads])} |"

    ours = _ours(job)
    rows = [row(job.label, "pysurr", ours, ["", ""])]
    for peer in job.peers:
        try:
            theirs = _theirs(peer)
        except TimeoutError:
            rows.append(f"| | {peer.name} | over {peer.patience} | | | | | |")
            continue
        except RuntimeError as error:
            print(error, file=sys.stderr)
            rows.append(f"| | {peer.name} | failed | | | | | |")
            continue
        rows.append(row("", peer.name, theirs, [_lead(ours.command, theirs.command), _lead(ours.call, theirs.call)]))
    return "\n".join(rows)
