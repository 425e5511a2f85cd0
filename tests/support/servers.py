"""Real servers as child processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after timeout_s={timeout_s} waiting for {condition}."
        time.sleep(0.1)
    return result


def is_url_reachable(url):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
        return True
    return False


def get_executable_path(name):
    """Return the path of a script in this Python's environment."""
    return str(Path(sys.executable).with_name(name))


class Server:
    """A process group. Its output is kept in `directory`/log.txt."""

    def __init__(self, directory, *command, env=None, ready_url=None, user=None):
        self.directory = Path(directory)
        self.command = [str(argument) for argument in command]
        self.ready_url = ready_url
        self.env = os.environ | (env or {})
        self.user = user

    def start(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / "log.txt").open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
                user=self.user,
            )
        if self.ready_url:
            wait_until(lambda: self.process.poll() is not None or is_url_reachable(self.ready_url))
            assert self.process.poll() is None, (self.directory / "log.txt").read_text()
        return self

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
