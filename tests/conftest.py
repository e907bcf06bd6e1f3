import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    """The folder of reference recordings, with its scorer."""
    folder = Path(os.environ.get("FUSIOND_DATA", ROOT.parent / "shared")).resolve()
    if not (folder / "scenes").is_dir():
        pytest.skip(f"no reference data in {folder}; set FUSIOND_DATA")
    return folder
