import json
from typing import NamedTuple

import pytest

from fusiond.cli import main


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
