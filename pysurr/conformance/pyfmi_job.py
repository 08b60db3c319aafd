"""The script that `pyfmi.run_in_pyfmi` runs in PyFMI's own Python: job.json in, result.json out."""

import json
import signal
import sys
from pathlib import Path
from typing import Any


def simulate(job: dict[str, Any]) -> list[list[float]]:
    from pyfmi import load_fmu

    model = load_fmu(job["fmu"], kind=job["kind"], log_file_name="log.txt")
    time, version = job["time"], int(model.get_version()[0])

    def set_inputs(row: int) -> None:
        for name, column in job["inputs"].items():
            if not row or column[row] != column[row - 1]:
                model.set(name, column[row])

    for name, value in job["values"].items():
        model.set(name, value)
    set_inputs(0)
    if job["kind"] == "CS" and version == 1:
        model.initialize(start_time=time[0], stop_time=time[-1])
    elif version == 1:
        model.time = time[0]
        model.initialize()
    else:
        model.initialize(start_time=time[0], stop_time_defined=False)
        if job["kind"] == "ME":
            model.event_update()
            model.enter_continuous_time_mode()
    rows = []
    for row, now in enumerate(time):
        set_inputs(row)
        rows.append([float(model.get(name)[0]) for name in job["outputs"]])
        if row + 1 < len(time):
            _advance(model, job["kind"], now, time[row + 1])
    return rows


def _advance(model: Any, kind: str, now: float, end: float) -> None:
    if kind == "CS":
        if (status := model.do_step(now, end - now, True)) > 1:
            raise RuntimeError(f"The step from {now:g} s returned status {status}.")
        return
    options = model.simulate_options()
    options.update(initialize=False, ncp=1, result_handling=None)
    options["CVode_options"].update(rtol=1e-8, verbosity=50)
    model.simulate(now, end, options=options)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler waits for a hung FMU to return
    try:
        result = simulate(json.loads(Path("job.json").read_text()))
    except Exception as error:
        log = Path("log.txt").read_text(errors="replace").splitlines() if Path("log.txt").exists() else []
        sys.exit("\n".join([*log[-1:], " ".join(str(error).split())]))
    Path("result.json").write_text(json.dumps(result))
