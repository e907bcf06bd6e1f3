"""The unit as systemd judges it, and the install script on a stand-in for the system."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

UNIT = ROOT / "deploy/fusiond.service"
STAND_INS = {
    "systemctl": 'echo "$*" >> "$FUSIOND_ROOT/calls"; [ "$1" != "$FAILING" ]',
    "runuser": 'shift 3; exec "$@"',
    "useradd": "",
    "chown": "",
    "python": '[ "$2" = venv ] && mkdir "$3/bin" && ln -s "$0" "$3/bin" && ln -s "$0" "$3/bin/fusiond"\n'
    '[ "$1" != "$FAILING" ]',
}

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@needs_systemd
def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    unit = tmp_path / UNIT.name  # `verify` wants the program to exist
    unit.write_text(UNIT.read_text().replace("/opt/fusiond/current/bin/fusiond", sys.executable))
    result = analyze("verify", unit)
    assert result.returncode == 0
    assert UNIT.name not in result.stdout + result.stderr


@needs_systemd
def test_the_exposure_is_two_at_most():
    report = analyze("security", "--offline=true", UNIT).stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_the_script_installs_upgrades_backs_out_and_uninstalls_and_keeps_the_configuration(tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    root = tmp_path / "root"
    root.mkdir()
    config, current = root / "etc/fusiond/fusiond.toml", root / "opt/fusiond/current"

    def install(*arguments, failing=""):
        variables = {"PATH": f"{tmp_path}:{os.defpath}", "PYTHON": "python", "FUSIOND_ROOT": root}
        command = [ROOT / "deploy/install.sh", *arguments]
        return subprocess.run(command, env=variables | {"FAILING": failing}).returncode

    assert install() == 0
    assert config.read_text() == (ROOT / "config/fusiond.toml").read_text()
    assert (root / "etc/systemd/system/fusiond.service").read_text() == UNIT.read_text()
    assert (root / "calls").read_text().endswith("enable --quiet fusiond\nrestart fusiond\n")
    first = current.resolve()
    config.write_text("# mine")
    for step in ("check", "restart"):
        assert install(failing=step) == 1
        assert current.resolve(strict=True) == first
    assert install() == 0
    assert list(current.parent.glob("release-*")) == [current.resolve()] != [first]
    assert (root / "usr/local/bin/fusiond").exists()
    for _ in range(2):
        assert install("uninstall") == 0
    assert {path.name for path in root.rglob("*") if not path.is_dir()} == {"fusiond.toml", "calls"}
    assert config.read_text() == "# mine"
    assert install("upgrade-please") == 2
