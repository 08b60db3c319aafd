"""Times every command and its Python function beside the peers, on a small input and on one ten times as large.

python benchmarks/commands.py [CASE]... [--processor]

Run it on an idle machine. "Command" is the whole process, and for a peer its own command or else a short script.
"Call" is the function in a Python that has loaded its libraries. A time is the best of up to five. Memory is the peak
of the resident memory of a command and its children, added up, so pages that they share count more than once.
The first use installs the peers into the user's cache, OpenModelica with its own compilers among them.
"""

import argparse
import contextlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parents[1]))

from timed import identifying, making, measuring, running, testing
from timed.measuring import HEADER, report

CASES = {case.__name__: case for module in (running, making, identifying, testing) for case in module.CASES}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--processor", action="store_true", help="count processor time, for a machine that is busy")
    arguments = parser.parse_args()
    chosen, measuring.by_processor = arguments.cases, arguments.processor
    if unknown := set(chosen) - CASES.keys():
        parser.error(f"No case {min(unknown)}. Choose from {', '.join(CASES)}.")
    failures = []
    for name in chosen or CASES:
        began = time.perf_counter()
        print(f"### {name.replace('_', ' ').capitalize()}\n\n{' '.join(CASES[name].__doc__.split())}\n\n{HEADER}")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                for job in CASES[name]():
                    print(report(job), flush=True)
            except Exception:  # the other cases are still worth their minutes
                traceback.print_exc()
                failures.append(name)
        print(f"\n<!-- measured in {time.perf_counter() - began:.0f} s -->\n", flush=True)
    if failures:
        raise SystemExit(f"These cases failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
