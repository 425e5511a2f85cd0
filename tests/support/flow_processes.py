"""The real flows and commands in child processes."""

import functools
import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys

from botocore.exceptions import ClientError

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["flows.nightly", "flows.maintenance", "great_expectations", "torch", __name__])


def start_flow(name, *, killed_after=None, **parameters):
    """Start a flow in a preloaded process, which SIGKILLs itself once the attribute `killed_after` has been called."""
    process = _PROCESSES.Process(target=_run_flow, args=[name, dict(os.environ), killed_after, parameters])
    process.start()
    return process


def start_nightly(pipeline, **options):
    parameters = {"source": str(pipeline.inbox), "lake": str(pipeline.lake), "model": pipeline.model}
    return start_flow("nightly", **parameters | options)


def wait_for_exit_code(process, timeout_s=300):
    process.join(timeout_s)
    process.kill()
    return process.exitcode


def start_command(*arguments, env=None):
    """Start `hls-har` in its own process group, as a terminal would."""
    command = [sys.executable, "-m", "flows.cli", *map(str, arguments)]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would pass on SIG_IGN.
    try:
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True, env=env
        )
    finally:
        signal.signal(signal.SIGINT, handler)


def raise_throttling_error(_items):
    """Fail as s3fs does, with the status only in the cause."""
    raise OSError("Try later") from ClientError({"ResponseMetadata": {"HTTPStatusCode": 503}}, "PutObject")


def _run_flow(name, environment, killed_after, parameters):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    os.environ.clear()
    os.environ.update(environment)
    if killed_after:
        owner_name, _, attribute = killed_after.rpartition(".")
        owner = pkgutil.resolve_name(owner_name)
        function = getattr(owner, attribute)

        @functools.wraps(function)
        def call_and_kill(*arguments, **options):
            function(*arguments, **options)
            os.kill(os.getpid(), signal.SIGKILL)

        setattr(owner, attribute, call_and_kill)
    with temporary_settings({PREFECT_API_URL: environment["PREFECT_API_URL"]}):
        pkgutil.resolve_name(f"flows.{name}:{name}")(**parameters)
