"""A parallel map with a memory bound. The libraries that do the work release the GIL, so threads are enough."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from data_contracts.io.memory import release_free_memory
from tasks.execution.progress import track_progress
from tasks.execution.sizing import MAX_CONCURRENT_SAMPLE_COUNT

# Shared by concurrent tasks: a long recording occupies every core, so its scales gain nothing from overlapping.
_large_item_lock = threading.Lock()


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    label: str,
    estimate_sample_count: Callable[[Item], float],
    max_workers: int,
) -> list[Result]:
    """Apply `function` to `items`, keeping their order. Large items run last and one at a time."""
    import torch

    pool = _get_pool(min(torch.get_num_threads(), max_workers), os.getpid())
    futures: dict[int, Future[Result]] = {}
    results = {}
    try:
        for index, item in enumerate(items):
            if estimate_sample_count(item) <= MAX_CONCURRENT_SAMPLE_COUNT:
                futures[index] = pool.submit(function, item)
        for index in track_progress(sorted(range(len(items)), key=lambda index: index not in futures), label):
            if index in futures:
                results[index] = futures[index].result()
                continue
            with _large_item_lock:
                results[index] = function(items[index])
                release_free_memory()  # The next stage may run on another thread, and so in another arena.
    finally:
        wait([future for future in futures.values() if not future.cancel()])
    return [results[index] for index in range(len(items))]


@functools.cache
def _get_pool(thread_count: int, pid: int) -> ThreadPoolExecutor:
    """One pool per process: each new thread keeps its own malloc arena, so a pool per batch would grow memory."""
    return ThreadPoolExecutor(thread_count, thread_name_prefix="stage")
