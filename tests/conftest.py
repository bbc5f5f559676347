import os
import shutil
import tempfile
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import pulsecheck_core as pc
from pulsecheck_cli.main import main
from pulsecheck_core.storage.paths import resolve_path
from tests.servers import SECRET, find_free_port, run_dask_cluster, run_s3_server

# Whatever the developer has set, tests and the processes that they start reach only the servers that they start.
S3_PORT = find_free_port()
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_", "DASK_", "FSSPEC_"))]:
    del os.environ[name]
os.environ |= {
    "PREFECT_HOME": tempfile.mkdtemp(prefix="prefect-"),
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{S3_PORT}",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# The xdist workers inherit these. They fill the cores already, and idle BLAS and OpenMP threads spin.
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Otherwise glibc returns each large array's memory to the system, and the next array pays for page faults.
os.environ |= {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
import_module("flows")  # It turns Prefect's telemetry off, before any test imports that.

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Assign xdist groups, each of which runs on one worker, so that a costly fixture is set up once."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            uses_servers = {"prefect", "bucket"} & set(item.fixturenames)
            item.add_marker(pytest.mark.xdist_group("servers" if uses_servers else item.module.__name__))


@pytest.fixture(scope="session")
def real_data():
    if not (directory := os.environ.get("PULSECHECK_TEST_DATA")):
        pytest.skip("needs real market data: set PULSECHECK_TEST_DATA to its directory")
    return Path(directory)


@pytest.fixture(scope="session")
def goog_zip(real_data):
    return real_data / "lobster/LOBSTER_SampleFile_GOOG_2012-06-21_10.zip"


@pytest.fixture(scope="session")
def goog(goog_zip):
    return pc.read(goog_zip)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `pulsecheck` in this process, and gives its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["pulsecheck", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def prefect():
    """A Prefect server, which the flows of this process report to. Gives the environment that points others to it."""
    from flows.server import prefect_server

    with prefect_server():
        from prefect.settings import get_current_settings

        api = get_current_settings().api
        yield {"PREFECT_API_URL": api.url, "PREFECT_API_AUTH_STRING": api.auth_string.get_secret_value()}


@pytest.fixture(scope="session")
def scheduler(prefect, tmp_path_factory):
    """The address of a Dask cluster of two workers."""
    history = pc.synthetic_day(minutes=32)
    pc.score(history, {"abm": pc.simulate("abm", history)})  # Fills Numba's cache, or both workers would compile.
    with run_dask_cluster(tmp_path_factory.mktemp("dask")) as address:
        yield address


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    """The URL of a bucket on a real S3 server."""
    with run_s3_server(tmp_path_factory.mktemp("s3"), S3_PORT):
        resolve_path("s3://tests").fs.mkdir("tests")
        yield "s3://tests"


def pytest_unconfigure():
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
