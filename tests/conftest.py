"""Fixtures import their own dependencies, so that `tests/hls_models` also runs on a bare GPU host."""

import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import flows  # noqa: F401 - turns telemetry off before anything imports Prefect
from hls_models import save_bundle
from tests.support.models import build_deterministic_bundle

SHARED = Path(__file__).parents[2] / "shared"
# Hardware and kernel features, which CI cannot install.
HOST_SKIP_REASONS = ("no CUDA device", "no native reduced precision", "which this system does not allow")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Tests never reach a developer's own Prefect server, lake or cloud account."""
    for name in [name for name in os.environ if name.startswith(("HLS_HAR_", "AWS_", "PREFECT_API", "PREFECT_PROF"))]:
        del os.environ[name]
    home = tempfile.mkdtemp(prefix="prefect-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    os.environ.update(PREFECT_HOME=home, AWS_EC2_METADATA_DISABLED="true", HF_HUB_DISABLE_TELEMETRY="1")
    # Tests import Prefect before a command can raise this timeout.
    os.environ["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "180"


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail a test that skips for a missing dependency")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_unexpected_skip((yield), collector.config)


def fail_unexpected_skip(report, config):
    if report.skipped and config.getoption("--strict-skips") and not report.longrepr[2].endswith(HOST_SKIP_REASONS):
        report.outcome = "failed"
        report.longrepr = f"Unexpected skip under --strict-skips. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def reference_data_directory():
    if not (SHARED / "golden").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def bundle():
    return build_deterministic_bundle()


@pytest.fixture(scope="session")
def model(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "detector"
    save_bundle(bundle, folder)
    return str(folder)


@pytest.fixture
def cli(capsysbinary):
    from flows.cli import main

    def invoke(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsysbinary.readouterr()
        return SimpleNamespace(status=stop.value.code, data=out, out=out.decode(errors="replace"), err=err.decode())

    return invoke


@pytest.fixture
def pipeline(tmp_path, model):
    from tests.support.pipeline_harness import PipelineHarness  # Imports Prefect, after `pytest_configure`.

    return PipelineHarness(tmp_path, model)


@pytest.fixture
def skip_derived_outputs(pipeline):
    pipeline.executor.skip_derived_outputs()


@pytest.fixture
def s3(monkeypatch):
    """A file system on a stand-in S3 server on loopback."""
    import httpx
    from moto.server import ThreadedMotoServer

    from tasks.storage.s3 import StrictS3

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    StrictS3.clear_instance_cache()
    yield StrictS3()
    httpx.post(f"{os.environ['AWS_ENDPOINT_URL']}/moto-api/reset", trust_env=False)  # Buckets outlive the server.
    server.stop()
