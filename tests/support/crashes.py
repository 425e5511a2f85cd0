"""Crashes within the test process."""

import shutil
from contextlib import contextmanager, suppress

import pytest


class SimulatedCrash(BaseException):
    pass


@contextmanager
def simulate_crash_at(pipeline, owner, name, condition=lambda *_: True, *, is_required=True):
    """Leave the lake exactly as it is when `owner.name` is called, as SIGKILL would: no cleanup takes effect."""
    original = getattr(owner, name)
    frozen_lake = pipeline.lake.with_name("frozen")

    def crash_or_call(*arguments, **options):
        if not condition(*arguments):
            return original(*arguments, **options)
        shutil.copytree(pipeline.lake, frozen_lake)
        raise SimulatedCrash

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, crash_or_call)
        with pytest.raises(SimulatedCrash) if is_required else suppress(SimulatedCrash):
            yield
    if frozen_lake.exists():
        shutil.rmtree(pipeline.lake)
        frozen_lake.rename(pipeline.lake)
