"""An option comes from its argument, else from its `HLS_HAR_*` variable, else from `hls-har.toml`."""

import os
from collections.abc import Callable
from dataclasses import fields
from inspect import cleandoc, signature
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from data_contracts.errors import OptionError
from data_contracts.io.text import read_toml
from tasks.config.options import Options

SETTINGS_FILE = Path("hls-har.toml")


def load_options(**arguments: object) -> Options:
    """Combine the three sources. An argument that is None was not given, and an unknown name is an error."""
    variables = {name.upper(): value for name, value in os.environ.items() if value}
    values = read_toml(SETTINGS_FILE) if SETTINGS_FILE.exists() else {}
    values |= {
        option.name: variables[key]
        for option in fields(Options)
        if (key := f"HLS_HAR_{option.name.upper()}") in variables
    }
    values |= {name: value for name, value in arguments.items() if value is not None}
    try:
        return TypeAdapter(Options).validate_python(values)
    except ValidationError as error:
        raise OptionError.from_validation_error(f"An option, a HLS_HAR_ variable or {SETTINGS_FILE}", error) from error


def document_options[Function: Callable[..., object]](function: Function) -> Function:
    """Append the descriptions of a flow's run options to the `Args` of its docstring, which the Prefect UI shows."""
    docstring = cleandoc(function.__doc__ or "")
    for option in fields(Options):
        if option.name in signature(function).parameters and f" {option.name}: " not in docstring:
            default = "" if option.default is None or option.name == "lake" else f" Default: {option.default}."
            docstring += f"\n    {option.name}: {option.metadata['description']}{default}"
    function.__doc__ = docstring
    return function
