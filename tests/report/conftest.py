import shutil

import pytest

import pulsecheck_core as pc
from tests.jobs import DATES, day
from tests.report.browser import SIMULATOR, SYMBOL


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright is open, its event loop is running in this thread."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=quiet) as launched:
        yield launched


@pytest.fixture(scope="session")
def history():
    return day(SYMBOL, DATES[0])


@pytest.fixture(scope="session")
def card(history):
    """Two simulators, one with an awkward name and a run that failed."""
    alike = [day("OTHER", DATES[0], seed) for seed in (1, 2, 3)]
    unlike = [pc.synthetic_day(seed=seed, minutes=32, large_tick=True) for seed in (1, 2)]
    return pc.score(history, {"alike": alike, SIMULATOR: [*unlike, pc.RunError("the book <i>emptied</i>")]})
