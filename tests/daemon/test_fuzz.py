import os
import subprocess
import sys
from random import Random

import pytest

from tests.conftest import ROOT
from tests.daemon.hostile import RAW_CONFIGS, Probe, stream


@pytest.mark.timeout(600)
def test_fuzz_cases_pass_with_bounds_checks_on():
    # In a process of its own, as numba reads the setting once.
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/daemon/fuzz_cases.py"]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "4 passed" in result.stdout


@pytest.mark.parametrize("config", RAW_CONFIGS, ids=["fixed", "moving"])
def test_mutated_raw_returns_are_fused_or_counted_and_leave_the_output_finite(config):
    # scripts/fuzz.py does this with bounds checks, for which the kernels of detection/ compile again.
    probe = Probe(config)
    for data in stream(Random(0), 1500, raw=True):
        probe.take(data)
        probe.check_picture()
    assert probe.check_counts() > 300
