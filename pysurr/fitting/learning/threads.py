"""Shares work among the cores in fixed parts, so that the rounding is the same however many there are."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from cosim.process import usable_cores

SHARES = 4
_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


def in_parallel(work: Callable[[_Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
    if len(parts) == 1:
        return [work(parts[0])]
    with ThreadPoolExecutor(min(len(parts), usable_cores()), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        return list(pool.map(work, parts))


def gram(matrix: np.ndarray) -> np.ndarray:
    blocks = np.array_split(matrix, SHARES if matrix.size > 1_000_000 else 1)
    return np.sum(in_parallel(lambda block: block.T @ block, blocks), axis=0)


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(threads)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()
