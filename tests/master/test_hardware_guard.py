import re
import zipfile

import pytest

import pysurr
from cosim.hil.devices import TOOL
from tests.master.fmus import edited, lag

JOBS = {
    "fit": lambda fmu, log, out: pysurr.fit(fmu, inputs={"u": (-1, 1)}, output=out.with_suffix(".fmu")),
    "sweep": lambda fmu, log, out: pysurr.sweep(fmu, grid={"u": [1, 2]}, output=out),
    "recover": lambda fmu, log, out: pysurr.recover(log, model=fmu, unknown=["u"]),
    "calibrate": lambda fmu, log, out: pysurr.calibrate(log, model=fmu, parameters={"surrogate.start[1]": (0, 2)}),
}


@pytest.mark.parametrize("job", JOBS)
def test_jobs_that_choose_their_own_runs_refuse_an_adapter(job, tmp_path):
    with zipfile.ZipFile(lag()) as archive:
        tool = re.search('generationTool="[^"]*"', archive.read("modelDescription.xml").decode())[0]
    adapter = edited(lag(), tmp_path / "rig.fmu", (tool, f'generationTool="{TOOL}"'))
    (log := tmp_path / "log.csv").write_text("time,y\n" + "".join(f"{k},{k % 3}\n" for k in range(50)))
    with pytest.raises(pysurr.InputError, match="moves a test rig"):
        JOBS[job](adapter, log, tmp_path / "out")
