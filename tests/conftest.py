import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from fusiond.cli import main

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.getoption("--no-skips"):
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


@pytest.fixture
def udacity(data):
    """The files obj_pose, sample 1 and sample 2."""
    return sorted((data / "udacity").glob("*.txt"))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capfd):
    """Runs a command in this process, which spares each one the loading of numba."""

    def run(*arguments):
        capfd.readouterr()
        return Outcome(main(list(map(str, arguments))), *capfd.readouterr())

    return run
