import pytest

import pulsecheck_core as pc


@pytest.fixture(scope="session")
def day():
    return pc.synthetic_day(minutes=20)


@pytest.fixture(scope="session", params=["replay", "abm", "cgan", "cgan-paper"])
def model(request, day):
    return pc.fit(
        request.param, day, **{"cgan": {"steps": 30, "width": 16}, "cgan-paper": {"steps": 2}}.get(request.param, {})
    )
