"""The unit as systemd judges it, and the install script on a stand-in for the system."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from fusiond.config import presets
from tests.conftest import ROOT

UNIT = ROOT / "deploy/fusiond.service"
STAND_INS = {
    "systemctl": 'echo "$*" >> "$FUSIOND_ROOT/calls"; [ "$1" != "$FAILING" ]',
    "runuser": 'shift 3; exec "$@"',
    "useradd": "",
    "chown": "",
    "python": """echo "$*" >> "$FUSIOND_ROOT/calls"
        case $* in
        "-m venv "*) mkdir "$3/bin" && ln -s "$0" "$3/bin" && ln -s "$0" "$3/bin/fusiond" ;;
        *--target*) mkdir -p "$7/bin" && ln -s "$0" "$7/bin/uv" ;;
        esac
        [ "$1" != "$FAILING" ]""",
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


@pytest.fixture
def system(tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def install(root, *arguments, failing=""):
    variables = {"PATH": f"{root.parent}:{os.defpath}", "PYTHON": "python", "FUSIOND_ROOT": root}
    return subprocess.run(
        [ROOT / "deploy/install.sh", *arguments], env=variables | {"FAILING": failing}
    ).returncode


def test_the_script_installs_upgrades_and_uninstalls_and_keeps_the_configuration(system):
    config, current = system / "etc/fusiond/fusiond.toml", system / "opt/fusiond/current"
    assert install(system) == 0
    assert config.read_text() == (ROOT / "config/fusiond.toml").read_text()
    assert (system / "etc/systemd/system/fusiond.service").read_text() == UNIT.read_text()
    assert (system / "calls").read_text().endswith("enable --quiet fusiond\nrestart fusiond\n")
    first = current.resolve()
    config.write_text("# mine")
    assert install(system) == 0
    assert list(current.parent.glob("release-*")) == [current.resolve()] != [first]
    assert (system / "usr/local/bin/fusiond").exists()
    for _ in range(2):
        assert install(system, "uninstall") == 0
    assert {path.name for path in system.rglob("*") if not path.is_dir()} == {"fusiond.toml", "calls"}
    assert config.read_text() == "# mine"
    assert install(system, "upgrade-please") == 2


def test_the_script_installs_the_locked_versions_and_no_others(system):
    assert install(system) == 0
    _, export, locked, project = re.findall(
        r"(?m)^(?:export|-m pip install) .*", (system / "calls").read_text()
    )
    assert "--frozen" in export
    assert locked.endswith(f"--require-hashes --no-deps --requirement {export.split()[-1]}")
    assert project.endswith(f"--no-deps {ROOT}")


@pytest.mark.parametrize("step", ["check", "restart"])
def test_a_failed_upgrade_leaves_the_release_its_unit_and_its_machine_code(system, step):
    current, unit = system / "opt/fusiond/current", system / "etc/systemd/system/fusiond.service"
    assert install(system) == 0
    first, code = current.resolve(), system / "var/cache/fusiond/code"
    code.touch()
    unit.write_text("# as an earlier release had it")
    assert install(system, failing=step) == 1
    assert list(current.parent.glob("release-*")) == [current.resolve()] == [first]
    assert unit.read_text() == "# as an earlier release had it"
    assert code.exists()
    if step == "restart":
        assert (system / "calls").read_text().endswith("restart fusiond\ndaemon-reload\nrestart fusiond\n")


def test_the_wheel_holds_the_presets_the_page_and_the_files_to_deploy(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        for name in presets.names():
            assert wheel.read(f"fusiond/config/presets/{name}.toml").decode() == presets.text(name)
        assert "fusiond/viewer/page/index.html" in wheel.namelist()
        shared = {name.rpartition("/share/fusiond/")[2]: name for name in wheel.namelist()}
        for path in (*ROOT.glob("deploy/*.service"), ROOT / "deploy/alerts.yml"):
            assert wheel.read(shared[path.name]) == path.read_bytes()


def test_the_lock_names_only_the_public_index():
    hosts = set(re.findall(r"https?://([^/\"]+)", (ROOT / "uv.lock").read_text()))
    assert hosts == {"pypi.org", "files.pythonhosted.org"}
