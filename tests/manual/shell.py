"""Runs commands as the manual prints them, and checks what they write."""

import re
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
from fmpy.validation import validate_fmu

import cosim
import pysurr

PATIENCE = 120
"""Seconds of silence that a rig and its adapter bear here, so that a busy machine does not stop a test."""
WRITING = ("-o", "--plot", "--json", "--sensor", "--report")
_PATIENT = {"rig": "--watchdog", "adapter": "--timeout", "check": "--time-limit"}


class Shell(ExitStack):
    """Every rig listens on a free loopback port, which takes the place of the one in the text."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.printed, self._ports = folder, "", {}

    def run(self, words, statuses=(0,)):
        if words[0] == "cd":
            self.folder /= words[1]
            return
        assert words[0] == "pysurr", f"Cannot run {words}. List it in NOT_RUN, with the reason."
        background = words[-1] == "&"
        words = [self._local(word) for word in words if word != "&"]
        if words[1] in _PATIENT:
            words += [_PATIENT[words[1]], str(PATIENCE)]
        if words[1] == "rig":
            self._serve(words, background)
        else:
            self._finish(self._start(words), words, statuses)

    def _local(self, word):
        if "HOST:PORT" in word:
            word = word.replace("HOST:PORT", self._laboratory(word.startswith("rig.address")))
        return re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: self._ports.get(port[0], port[0]), word.removeprefix("~/"))

    def _laboratory(self, serving):
        if serving:
            return self.enter_context(pysurr.rig(pysurr.build("shock"), watchdog=PATIENCE)).address
        return "127.0.0.1:{}".format(self.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1])

    def _start(self, words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        process = self.enter_context(subprocess.Popen([sys.executable, "-m", *words], cwd=self.folder, **pipes))
        self.callback(process.terminate)
        return process

    def _finish(self, process, words, statuses=(0,), timeout=None):
        printed = process.communicate(timeout=timeout)[0]
        self.printed += printed
        assert process.returncode in statuses and "Traceback" not in printed, f"{' '.join(words)}\n{printed}"
        for option, name in pairwise(words):
            assert option not in WRITING or (self.folder / name).exists(), f"{' '.join(words)} wrote no {name}"

    def _serve(self, words, background):
        place = next(index + 1 for index, word in enumerate(words) if word in ("--udp", "--tcp", "--opensees"))
        named, words[place] = words[place], "0"
        process = self._start(words)
        printed = ""
        while not (found := re.search(r"Listening on 127\.0\.0\.1:(\d+).*Commands: (.*)\. M", printed)):
            line = process.stdout.readline()
            assert line, f"{' '.join(words)}\n{printed}"
            printed += line
        self.printed += printed
        self._ports[named] = found[1]
        if background:
            self.push(lambda failure, *_: None if failure else self._finish(process, words, timeout=PATIENCE))
        elif "--udp" in words:
            _hold(int(found[1]), [1e-3] * len(found[2].split(", ")))
            self._finish(process, words, timeout=PATIENCE)


def _hold(port, commands, steps=300):
    """A client written from the manual's description of the UDP frame alone."""
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.connect(("127.0.0.1", port))
        link.settimeout(0.5)
        for sequence in range(1, steps + 2):
            frame = struct.pack(f"<IId{len(commands)}d", 1 + (sequence > steps), sequence, sequence / 1e3, *commands)
            for _ in range(2 * PATIENCE):
                link.send(frame)
                try:
                    while link.recv(4096)[:8] != frame[:8]:
                        pass
                    break
                except TimeoutError:
                    continue
                except ConnectionRefusedError:  # it has ended, and its exit status says how
                    return


def assert_sound(files):
    """FMUs pass FMPy's validation, and results are finite."""
    for path in files:
        if path.suffix == ".fmu":
            assert validate_fmu(str(path)) == [], path
        elif path.suffix in (".csv", ".parquet") and path.name != "summary.csv":
            table = cosim.read_table(path)
            assert len(table) > 1 and np.isfinite(table.matrix(table.names)).all(), path
        elif path.is_file() and path.suffix in (".html", ".png", ".ssp", ".mo", ".toml", ".json"):
            assert path.stat().st_size, path
