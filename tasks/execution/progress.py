"""The progress callback of long loops. The command line installs one that draws bars."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

# A context variable, because a flow's parameters cannot carry a callback. Prefect copies it to its task threads.
PROGRESS_CALLBACK: ContextVar[Callable[[Sequence[Any], str], Iterable[Any]]] = ContextVar("progress_callback")


def track_progress[Item](items: Sequence[Item], label: str) -> Iterable[Item]:
    """Iterate over `items`, through the callback if there is one."""
    callback = PROGRESS_CALLBACK.get(None)
    return callback(items, label) if callback else items
