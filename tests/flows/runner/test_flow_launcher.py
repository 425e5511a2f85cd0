import os
import subprocess
import sys
from unittest import mock

import pytest

from flows.runner import prefect_server
from tests.support.exports import build_huawei_export


@pytest.mark.parametrize("is_variable", [False, True])
@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("dask_scheduler", "tcp://user:hunter2@127.0.0.1:1"),
        ("dask_scheduler", "user:hunter2@127.0.0.1:1"),
        ("dask_scheduler", "tls://127.0.0.1:1?password=hunter2"),
        ("user_timezones", "s3://key:hunter2@bucket/zones.csv"),
    ],
)
def test_run_rejects_credentials_before_prefect_starts(pipeline, cli, monkeypatch, option, value, is_variable):
    connect_to_prefect = mock.Mock(side_effect=AssertionError("Prefect was started."))
    monkeypatch.setattr(prefect_server, "connect_to_prefect", connect_to_prefect)
    if is_variable:
        monkeypatch.setenv(f"HLS_HAR_{option.upper()}", value)
    result = cli("run", "inbox", *([] if is_variable else [f"--{option.replace('_', '-')}", value]))
    assert result.status == 2
    assert "may not hold credentials" in result.err
    assert "hunter2" not in result.out + result.err
    assert not pipeline.lake.exists()


def test_idle_run_and_maintain_import_no_torch(pipeline):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.run_nightly()
    code = "import atexit, sys, flows.cli; atexit.register(lambda: print('torch' in sys.modules)); flows.cli.main()"
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    for arguments in (["run", pipeline.inbox], ["maintain"]):
        command = [sys.executable, "-c", code, *arguments, "--lake", pipeline.lake]
        assert subprocess.check_output(command, env=environment).split()[-1] == b"False"
