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
from cosim.master.layout import Ending, Layout
from cosim.master.timing import Logbook
from cosim.signals.statistics import Statistics, statistics
from cosim.system.system import System

LAST_STEP_SECONDS = 0.1


class Worker:
    def __init__(self) -> None:
        self._scratch = Path(tempfile.gettempdir())
        self._board = Board(self._scratch / BOARD_FILE)
        self._wear = 0.0
        self._logbook: Logbook | None = None
        making.setLevel(logging.INFO)
        making.addHandler(logging.FileHandler(self._scratch / ACTIVITY_FILE, encoding="utf-8"))

    def move_board(self, path: Path) -> None:
        self._board, self._logbook = Board(path), Logbook(path)

    def plan(self, system: System, folder: Path) -> Layout:
        os.chdir(folder)
        (self._scratch / TEXTS_FILE).write_bytes(b"")
        self._texts = Texts(self._note_text)
        self._engine = Engine(system, self._board, self._texts, logbook=self._logbook)
        return self._engine.layout

    def _note_text(self, text: str) -> None:
        with (self._scratch / TEXTS_FILE).open("a") as file:
            print(json.dumps(text), file=file)

    def run(self, store: Path | None) -> Ending:
        """With `store`, the rows stay on the board, and go to that file if the run is completed."""
        engine = self._engine
        with engine.closing():
            engine.start()
            engine.advance(make_room=lambda: time.sleep(0.001))
        summed = self._store(store) if store and not self._board.header.stop else None
        os.chdir(self._scratch)  # Windows cannot delete a folder that a process is in
        self._wear += sum(1 / setup.description.instances_per_process for setup in engine.wiring.names.setups)
        notices = engine.realtime.notices if engine.realtime else []
        if engine.ended_by:
            notices.append(f"'{engine.ended_by}' asked to end the run at t = {engine.run.time:.9g} s.")
        return Ending(notices, self._wear < 1, summed)

    def _store(self, path: Path) -> Statistics:
        from cosim.signals.write import write_table

        layout = self._engine.layout
        write_table(table := layout.table(self._board.take(layout.width), self._texts), path)
        return statistics([table])

    def abandon(self) -> None:
        self._board.header.stop = True
        if hasattr(self, "_engine") and self._engine.realtime:
            time.sleep(LAST_STEP_SECONDS)
            self._engine.realtime.stop()  # in case an FMU hangs
