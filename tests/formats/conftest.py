import pytest

import pulsecheck_core as pc


@pytest.fixture(scope="session")
def day():
    return pc.synthetic_day(minutes=10)


@pytest.fixture
def get_inspect_error(cli):
    """Return a function that runs `pulsecheck inspect` on an invalid file, and returns its one-line error."""

    def run(path, *options):
        status, output = cli("inspect", path, *(f"--read={option}" for option in options))
        assert status == 2, output
        assert len(output.splitlines()) == 1
        return output

    return run
