import json

import pytest

from fusiond.cli import main


@pytest.fixture
def command(capfd):
    """Runs a command in this process, and returns the JSON lines or the one document that it prints."""

    def command(*arguments):
        status, (out, err) = main(list(map(str, arguments))), capfd.readouterr()
        assert status == 0, err
        return json.loads(out) if "--json" in arguments else [json.loads(line) for line in out.splitlines()]

    return command


@pytest.fixture
def udacity(data):
    """The files obj_pose, sample 1 and sample 2."""
    return sorted((data / "udacity").glob("*.txt"))
