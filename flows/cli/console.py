"""Exit statuses, messages and progress bars. Data goes to stdout, and everything else to stderr."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from tasks.execution.progress import PROGRESS_CALLBACK

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_REJECTED_FILES = 3


def print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each record, because a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print_to_stderr(record.getMessage())


@contextmanager
def show_warnings() -> Iterator[None]:
    """Print this package's log warnings, which say what a command is waiting for."""
    handler = _StderrHandler(logging.WARNING)
    loggers = [logging.getLogger(name) for name in ("flows", "tasks", "data_contracts")]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def install_interrupt_handler() -> None:
    """Let the first Ctrl-C unwind the command, and a second one kill it, which the lake tolerates at any time."""

    def raise_interrupt(*_: object) -> NoReturn:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, raise_interrupt)


def exit_with_status(*, has_failures: bool = False, has_rejections: bool = False) -> NoReturn:
    sys.exit(EXIT_FAILED if has_failures else EXIT_REJECTED_FILES if has_rejections else 0)


@contextmanager
def show_progress() -> Iterator[None]:
    """Prepare for long work: draw progress bars on a terminal, and let Ctrl-C interrupt it."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from hls_models.execution.thread_pool import raise_mmap_threshold

    raise_mmap_threshold()
    # polars installs a handler under which Ctrl-C does not wake a thread that waits for inference.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )

    def draw_bar(items: Sequence[Any], label: str) -> Iterator[Any]:
        bar_id = progress.add_task(label, total=len(items))
        try:
            for item in items:
                yield item
                progress.advance(bar_id)
        finally:
            progress.remove_task(bar_id)

    with progress, PROGRESS_CALLBACK.set(draw_bar):
        yield
