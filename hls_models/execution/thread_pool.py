"""The inference threads: one per core for the CPU, and one for the GPU.

A recurrent step is too small to parallelize, so each thread computes a whole chunk on one core. This is faster,
makes results independent of the core count, and lets concurrent callers use the same cores.
"""

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

_MMAP_THRESHOLD_BYTES = 31 << 20  # Just below glibc's maximum dynamic threshold of 32 MiB.

_pool_lock = threading.Lock()


def raise_mmap_threshold() -> None:
    """Allocate and free one large block, which raises glibc's dynamic mmap threshold to the size of that block.

    Smaller allocations then reuse heap memory. Mapping new pages for them costs up to 20% of the run time of the
    inference and file reader threads.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)


def multiply_matrices[Float: np.floating](left: NDArray[Float], right: NDArray[Float]) -> NDArray[Float]:
    """Multiply with torch, which obeys the calling thread's limit. numpy's threads busy-wait between small products."""
    import torch

    return torch.matmul(*(torch.from_numpy(np.require(array, requirements="W")) for array in (left, right))).numpy()


def get_thread_pool(device: str) -> ThreadPoolExecutor:
    """Return this process's thread pool for `device`, and start it on first use."""
    with _pool_lock:
        return _start_thread_pool(device, os.getpid())


@functools.cache
def _start_thread_pool(device: str, pid: int) -> ThreadPoolExecutor:
    """Start a pool. `pid` is in the cache key because a forked child does not inherit threads."""
    import torch

    raise_mmap_threshold()
    torch_thread_count = torch.get_num_threads()
    worker_count = torch_thread_count if device == "cpu" else 1
    start_barrier = threading.Barrier(worker_count)

    def initialize_worker(_: int) -> None:
        torch.get_num_threads()  # Triggers torch's lazy per-thread initialization, which would undo the next line.
        torch.set_num_threads(1)
        start_barrier.wait()

    pool = ThreadPoolExecutor(worker_count, thread_name_prefix="inference")
    list(pool.map(initialize_worker, range(worker_count)))
    torch.set_num_threads(torch_thread_count)  # The workers' calls also changed the default for new threads.
    return pool
