"""Where a master and a virtual rig run on a machine with two cores.

If each spun on its own, any other task would hold one of them up. They work strictly in turns, so they can share one.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

from cosim.hil.runtime import wire


def is_local(address: str) -> bool:
    with contextlib.suppress(ValueError):
        host = wire.split_address(address)[0]
        return host in ("localhost", "::1") or host.startswith("127.")
    return False


@contextlib.contextmanager
def shared_core(wanted: bool) -> Iterator[bool]:
    """Keep this thread on the core that the other end chooses too, if cores are that scarce. Yields whether it does."""
    wanted = wanted and os.environ.get("PYSURR_SHARE_CORE") != "0"
    cores = os.sched_getaffinity(0) if wanted and hasattr(os, "sched_setaffinity") else set()
    if len(cores) != 2:
        yield len(cores) == 1  # perhaps held there by another test, which will undo that
        return
    thread = threading.get_native_id()
    os.sched_setaffinity(thread, {max(cores)})
    try:
        yield True
    finally:
        with contextlib.suppress(ProcessLookupError):  # another thread may end the test after this one has gone
            os.sched_setaffinity(thread, cores)
