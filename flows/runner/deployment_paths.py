"""A deployment's worker runs each flow in a working directory that it then deletes."""

from pathlib import Path

from prefect.runtime import deployment

from data_contracts.errors import OptionError


def check_absolute_path(parameter: str, path: str) -> None:
    """Raise `OptionError` if a deployed run would write to the relative `path`."""
    if deployment.id and not (path.startswith("s3://") or Path(path).expanduser().is_absolute()):
        raise OptionError(f"{parameter}={path!r} must be an absolute path: a worker deletes its working directory.")
