"""Write a command's output file so that a failure leaves its previous content."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from upath import UPath

from tasks.storage.filesystem import open_atomic, open_output


@contextmanager
def open_output_file(path: Path) -> Iterator[IO[bytes]]:
    """Atomically replace the file that `path` resolves to. A pipe or a device is written in place."""
    target = path.resolve()
    if isinstance(path, UPath) or not path.exists():
        with open_atomic(target) as file:
            yield file
    elif _is_replaceable(target):
        with open_atomic(target) as file:
            shutil.copymode(target, file.name)
            with suppress(AttributeError, PermissionError):  # Windows has no chown.
                os.chown(file.name, -1, target.stat().st_gid)
            yield file
    else:
        with open_output(path) as file:
            yield file


def _is_replaceable(path: Path) -> bool:
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return path.is_file() and is_writable and not path.is_mount()
