"""`fusiond ros`."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from fusiond.config import load_config
from fusiond.ros import feeder
from tests.conftest import ROOT
from tests.processes import wait_until
from tests.ros import bags

# Discovery reaches nothing but this loopback and this /dev/shm, and no process outlives the test.
NAMESPACES = ["--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"]
SET_UP = 'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && exec "$@"'


def test_markers_are_where_the_objects_are_through_every_restart(tmp_path):
    python = ROOT / ".venv-ros/bin/python"
    if not any(ROOT.glob(".venv-ros/lib/*/site-packages/rclpy")):
        pytest.skip("no rclpy; scripts/test installs one on x86-64 Linux")
    result = subprocess.run(
        ["unshare", *NAMESPACES, "sh", "-c", SET_UP, "sh", python, "-m", "tests.ros.live"],
        env=os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_HOME": str(tmp_path)},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("markers ") == 5


def test_without_rclpy_it_says_what_to_source(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    result = run("ros")
    assert result.status == 2
    assert "source /opt/ros/DISTRO/setup.bash" in result.err


def test_a_cloud_waits_for_its_transform_and_one_that_never_comes_is_named(monkeypatch):
    sensors = {"lidar": {"kind": "lidar", "topic": "/points"}, "ego": {"kind": "pose", "topic": "/tf"}}
    sent, words = [], []
    live = feeder.Feeder(load_config({"sensors": sensors}), lambda x: not sent.append(x), words.append)

    def take(topic, message):
        live.take(topic, message[0], bags.build(bags.types(2), *message), 1.0)

    monkeypatch.setattr(feeder, "PATIENCE", 1000.0)
    take("/tf_static", bags.tf(0, ("base_link", "top", {"z": 2.0})))
    for t in (10, 11):
        take("/tf", bags.tf(t, ("odom", "base_link", {"x": float(t)})))
    take("/points", bags.cloud(11.5, "odom", np.array([[20.0, 1.0, 0.0]])))
    assert not bags.of("lidar", sent)
    take("/tf", bags.tf(12, ("odom", "base_link", {"x": 12.0})))
    take("/points", bags.cloud(12, "top", np.array([[1.0, 0.0, 0.0]])))
    assert [pose["x"] for pose in bags.of("ego", sent)] == [10, 11, 12]
    assert [bags.points_of(x).tolist() for x in bags.of("lidar", sent)] == [[[8.5, 1, 0]], [[1, 0, 2]]]

    monkeypatch.setattr(feeder, "PATIENCE", 0.01)
    take("/points", bags.cloud(12, "map", np.array([[1.0, 0.0, 0.0]])))
    wait_until(lambda: live.pass_on() or live.troubles)
    assert words == live.troubles == ["lidar: no transform from map to base_link"]
    assert live.counts == {"sent": 5, "no_transform": 1}


def test_the_unit_is_sound():
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd")
    command = ["systemd-analyze", "verify", "--recursive-errors=no", ROOT / "deploy/fusiond-ros.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0
    assert "fusiond-ros" not in result.stderr
