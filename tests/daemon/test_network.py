import subprocess
import sys

import pytest

from tests.conftest import ROOT

UNSHARE = ("unshare", "--map-root-user", "--net", "--mount")


def test_network_cases_pass_in_namespaces_of_their_own():
    if subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("this user may not make namespaces")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/daemon/network_cases.py",
    ]
    result = subprocess.run([*UNSHARE, *command], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "2 passed" in result.stdout
