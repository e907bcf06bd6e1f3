import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.timeout(600)
def test_fuzz_cases_pass_with_bounds_checks_on():
    # In a process of its own, as numba reads the setting once.
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/daemon/fuzz_cases.py"]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "4 passed" in result.stdout
