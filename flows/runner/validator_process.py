"""Great Expectations in a child process of a command, so that its 2.5 s of imports overlap the reading of files.

The child answers pickled requests, and stops when its stdin ends, as happens also when the command is killed.
"""

import atexit
import functools
import gc
import importlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import IO, cast

from data_contracts.errors import HlsHarError
from data_contracts.quality.contract import Contract
from data_contracts.quality.expectation_suite import validate_batch

_request_lock = threading.Lock()


class ValidatorExitedError(HlsHarError):
    """The child process ended without an answer."""

    code = "validator_exited"


@functools.cache
def start_validator_process() -> subprocess.Popen[bytes]:
    """Start the child process, unless it has been started."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the command.
    )
    atexit.register(_stop_process, process)
    return process


def validate_in_child_process(batch: Sequence[object], contracts: Sequence[Contract]) -> list[str | None]:
    """Call `validate_batch` in the child process."""
    if not batch:
        return []
    # Plain values, so that the child imports none of the readers.
    rows = [SimpleNamespace({c.measure: getattr(metrics, c.measure) for c in contracts}) for metrics in batch]
    with _request_lock:
        process = start_validator_process()
        try:
            _send_message((rows, contracts), cast(IO[bytes], process.stdin))
            return cast(list[str | None], pickle.load(cast(IO[bytes], process.stdout)))
        except BaseException as error:
            # After an interrupt, the next request would receive this one's answer.
            _stop_process(process)
            start_validator_process.cache_clear()
            if isinstance(error, EOFError | BrokenPipeError):
                message = f"The process of Great Expectations exited with status {process.returncode}. Run again."
                raise ValidatorExitedError(message) from error
            raise


def _send_message(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


def _serve_requests() -> None:
    answers = sys.stdout.buffer
    sys.stdout = sys.stderr  # What a library prints must not mix with the answers.
    gc.disable()  # The imports create no garbage.
    importlib.import_module("great_expectations")
    gc.freeze()
    gc.enable()
    with suppress(EOFError, BrokenPipeError):
        while True:
            _send_message(validate_batch(*pickle.load(sys.stdin.buffer)), answers)
    os._exit(0)


if __name__ == "__main__":
    _serve_requests()
