"""The side of a run that lives in the worker process."""

import json
import logging
import os
import tempfile
import time
from pathlib import Path

from cosim.files import making
from cosim.fmu.values import Texts
from cosim.master.board import ACTIVITY_FILE, BOARD_FILE, TEXTS_FILE, Board
from cosim.master.engine import Engine
from cosim.master.layout import Layout
from cosim.master.timing import Logbook
from cosim.system.system import System

MAX_INSTANCES_IN_A_LIFE = 300
"""Loaded FMUs stay loaded, and OpenModelica's use up one of a process's 1,024 thread keys with each instance."""
LAST_STEP_SECONDS = 0.1


class Worker:
    def __init__(self) -> None:
        self._scratch = Path(tempfile.gettempdir())
        self._board = Board(self._scratch / BOARD_FILE)
        self._instances = 0
        self._logbook: Logbook | None = None
        making.setLevel(logging.INFO)
        making.addHandler(logging.FileHandler(self._scratch / ACTIVITY_FILE, encoding="utf-8"))

    def move_board(self, path: Path) -> None:
        self._board, self._logbook = Board(path), Logbook(path)

    def plan(self, system: System, folder: Path) -> Layout:
        os.chdir(folder)
        (self._scratch / TEXTS_FILE).write_bytes(b"")
        self._engine = Engine(system, self._board, Texts(self._note_text), logbook=self._logbook)
        return self._engine.layout

    def _note_text(self, text: str) -> None:
        with (self._scratch / TEXTS_FILE).open("a") as file:
            print(json.dumps(text), file=file)

    def run(self) -> tuple[list[str], bool]:
        """Returns what the user should be told, and whether this process can take another run."""
        engine = self._engine
        with engine.closing():
            engine.start()
            engine.advance(make_room=lambda: time.sleep(0.001))
        os.chdir(self._scratch)  # Windows cannot delete a folder that a process is in
        descriptions = [setup.description for setup in engine.wiring.names.setups]
        self._instances += len(descriptions)
        interfaces = [
            each for description in descriptions for each in (description.co_simulation, description.model_exchange)
        ]
        spent = self._instances > MAX_INSTANCES_IN_A_LIFE or any(each and each.single_instance for each in interfaces)
        notices = engine.realtime.notices if engine.realtime else []
        if engine.ended_by:
            notices.append(f"'{engine.ended_by}' asked to end the run at t = {engine.run.time:.9g} s.")
        return notices, not spent

    def abandon(self) -> None:
        self._board.header.stop = True
        if hasattr(self, "_engine") and self._engine.realtime:
            time.sleep(LAST_STEP_SECONDS)
            self._engine.realtime.stop()  # in case an FMU hangs
