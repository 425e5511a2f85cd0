from dataclasses import fields
from inspect import signature
from pathlib import Path

import pytest

from flows.backfill import backfill
from flows.nightly import nightly
from flows.settings import load_options
from tasks.config.options import Options


def test_load_options_prefers_arguments_then_variables_then_the_file(monkeypatch):
    Path("hls-har.toml").write_text('lake = "file"\nmodel = "file"\npolicy = "file"')
    monkeypatch.setenv("HLS_HAR_LAKE", "variable")
    monkeypatch.setenv("HLS_HAR_MODEL", "variable")
    options = load_options(lake="argument", model=None)
    assert (options.lake, options.model, options.policy) == ("argument", "variable", "file")


def test_command_exits_with_usage_error_when_a_setting_is_misspelled(cli):
    Path("hls-har.toml").write_text('timezon = "UTC"')
    result = cli("records")
    assert result.status == 2
    assert "timezon" in result.err


@pytest.mark.parametrize("flow", [nightly, backfill])
def test_flow_has_a_parameter_for_every_option(flow):
    assert {option.name for option in fields(Options)} <= set(signature(flow.fn).parameters)
