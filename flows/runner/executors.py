"""The executor, through which a flow runs every task."""

from collections.abc import Sequence
from typing import Any, cast

from prefect import Task
from prefect.utilities.annotations import opaque

from hls_models import Runtime
from tasks.config.options import Options

type Arguments = tuple[Any, ...]


class Executor:
    """Runs tasks on this host. A task spreads its items over the cores by itself, so they are not divided here."""

    def select_runtime(self, options: Options) -> Runtime:
        """Select the one device and precision of the whole run, so that a result does not depend on the worker."""
        return Runtime.choose(options.device, options.precision)

    def run_task[**Parameters, Result](
        self, task: Task[Parameters, Result], *arguments: Parameters.args, **_keywords: Parameters.kwargs
    ) -> Result:
        """Run `task` on the flow's own thread, which Ctrl-C reaches. It takes positional arguments only."""
        return cast(Result, cast(Any, task)(*_mark_opaque(arguments)))

    def map_task[Result](
        self,
        task: Task[..., list[Result]],
        context: object,
        items: Sequence[object],
        variants: Sequence[Arguments] = ((),),
        *,
        needs_gpu: bool = False,
    ) -> list[Result]:
        """Run `task(context, part, *variant)` for each worker's part of `items` and each variant, and concatenate."""
        count = self.count_workers(needs_gpu=needs_gpu)
        parts = [items[index * len(items) // count : (index + 1) * len(items) // count] for index in range(count)]
        calls = [(context, part, *variant) for variant in variants for part in parts if part]
        return [result for results in self.run_concurrently(task, calls, needs_gpu=needs_gpu) for result in results]

    def count_workers(self, *, needs_gpu: bool) -> int:
        return 1

    def run_concurrently(self, task: Any, calls: Sequence[Arguments], *, needs_gpu: bool) -> list[Any]:
        if len(calls) == 1:
            return [self.run_task(task, *calls[0])]
        futures = [task.submit(*_mark_opaque(arguments)) for arguments in calls]
        return [future.result() for future in futures]


def _mark_opaque(arguments: Arguments) -> list[Any]:
    """Keep Prefect from traversing every field of every argument."""
    return [opaque(argument) for argument in arguments]
