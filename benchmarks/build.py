"""How long `pysurr build` takes, beside the same OpenModelica building the same FMU with its own tools.

python benchmarks/build.py [NAME...]

Both start from an empty cache, so this downloads OpenModelica, once with its C compilers and once without.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from pysurr import conda
from pysurr.modelica import omc
from pysurr.modelica.build import build, build_all
from pysurr.modelica.request import request
from pysurr.modelica.translate import translate


def timed(job, *arguments, **options):
    """Seconds on the clock, and seconds of all cores."""

    def now():
        return time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = now()
    job(*arguments, **options)
    return [end - start for start, end in zip(before, now(), strict=True)]


def by_omc_alone(compiler, name):
    with tempfile.TemporaryDirectory() as folder:
        translate(compiler, request(name, None, (), {}), Path(folder), compiled=True)
        assert Path(folder, f"{name}.fmu").is_file()


def main(names, scratch):
    os.environ["PYSURR_CACHE"] = str(scratch / "cache")
    print(f"Install OpenModelica: {timed(omc.find)[0]:.1f} s")
    print(f"First build, which also compiles the runtime: {timed(build, 'shock')[0]:.1f} s\n")
    whole = omc.Omc(conda.environment("Whole", [omc.PACKAGE]) / "bin" / "omc", omc.find().version)
    columns = "omc, s", "pysurr, s", "times faster", "omc, CPU s", "pysurr, CPU s", "unchanged, s"
    print(f"{'':12}" + "".join(f"{column:>15}" for column in columns))
    for name in names:
        theirs, ours, again = timed(by_omc_alone, whole, name), timed(build, name), timed(build, name)
        cells = theirs[0], ours[0], theirs[0] / ours[0], theirs[1], ours[1], again[0]
        print(f"{name:12}" + "".join(f"{cell:15.2f}" for cell in cells), flush=True)
    for built in (scratch / "cache" / "modelica").glob("*/*.fmu"):
        built.unlink()
    print("\nEvery reference model (--all): {:.1f} s, {:.1f} CPU s".format(*timed(build_all, scratch / "fmus")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:] or ["duffing", "beam", "crane", "bicycle"], Path(folder))
