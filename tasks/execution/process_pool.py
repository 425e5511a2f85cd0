"""Worker processes for a batch of many short recordings, whose many small calls keep threads waiting for the GIL."""

import gc
import itertools
import math
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import cast

from data_contracts.io.memory import configure_allocator
from tasks.execution.failures import WorkerDiedError
from tasks.execution.progress import track_progress
from tasks.storage.errors import format_error, is_transient

_MAX_ITEMS_PER_CALL = 8
# The workers are forked after these imports, and so share their time and their memory.
_PRELOADED_MODULES = [
    "tasks.activity.inference",
    "tasks.activity.ingestion",
    "tasks.activity.measuring",
    "hls_models.networks.stream.inference",
    "scipy.ndimage",
    "scipy.signal",
]

_workers: list[ProcessPoolExecutor] = []  # Of one process each.


def count_worker_processes() -> int:
    """Return one more than the cores, as each waits for the disk. Forking after those imports is safe only on Linux."""
    core_count = os.process_cpu_count() or 1
    return core_count + 1 if core_count > 1 and sys.platform == "linux" else 1


def map_in_processes[Result](
    function: Callable[..., list[Result]],
    items: Sequence[object],
    arguments: Sequence[object],
    label: str,
    process_count: int,
) -> list[Result]:
    """Call the picklable `function(part, *arguments)` for consecutive parts of `items`, and concatenate the results.

    Lists of one length are divided alike, so a process mostly finds the previous stage's arrays in its cache.
    """
    part_size = min(math.ceil(len(items) / (4 * process_count)), _MAX_ITEMS_PER_CALL)
    parts = itertools.batched(items, part_size, strict=False)
    try:
        _start_workers(process_count)
        futures = [
            worker.submit(_call_function, function, part, *arguments)
            for worker, part in zip(itertools.cycle(_workers), parts)
        ]
        for index in track_progress(range(len(items)), label):
            futures[index // part_size].result()
    except BaseException as error:
        _kill_workers()  # Calls that are queued in a process cannot be cancelled.
        if isinstance(error, BrokenExecutor):
            raise WorkerDiedError(f"A worker process died in the stage {label}.") from error
        raise
    return [result for future in futures for result in future.result()]


def _start_workers(process_count: int) -> None:
    """Keep the present workers unless one has died while it was idle, which is no fault of the next batch."""
    with suppress(BrokenExecutor):
        if len([worker.submit(os.getpid).result() for worker in _workers]) == process_count:
            return
    _kill_workers()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED_MODULES)
    # The server inherits the mask, so Ctrl-C during its imports prints no traceback.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    _workers.extend(ProcessPoolExecutor(1, context, _initialize_worker) for _ in range(process_count))


def _kill_workers() -> None:
    while _workers:
        _workers.pop().kill_workers()


def _call_function[Result](function: Callable[..., Result], *arguments: object) -> Result:
    try:
        return function(*arguments)
    except Exception as error:
        if is_transient(error):  # Pickling drops the cause, which has the status that the retry depends on.
            raise ConnectionError(format_error(error)) from error
        raise


def _initialize_worker() -> None:
    import torch

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent cancels the work.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ["POLARS_MAX_THREADS"] = "1"
    torch.set_num_threads(1)
    configure_allocator()
    gc.freeze()


def _exit_with_parent() -> None:
    """A killed parent releases its attempt's lock, after which nothing may write that batch's arrays."""
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)
