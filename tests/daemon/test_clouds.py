"""Raw returns through the client, the sockets and the backlog."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fusiond import wire
from fusiond.messages import MAX_POINTS
from tests.processes import PATIENCE, Daemon

MOUNT = {"x": 1.0, "z": 1.8, "pitch": 0.1, "yaw": 0.5}
ROOF = {"kind": "lidar", "reports": "points", "mount": MOUNT}


def ground(count, columns=3):
    points = np.full((count, columns), -1.8, np.float32)
    points[:, :2] = np.random.default_rng(0).uniform(-40, 40, (count, 2))
    return points


def test_returns_are_published_thinned_and_in_the_tracks_frame():
    sensors = {"roof": ROOF, "laser": ROOF, "front": ROOF | {"kind": "radar"}}
    sensors |= {"boxes": {"kind": "lidar"}, "ego": {"kind": "pose"}}
    pose = {"sensor": "ego", "t": 0.0, "x": 100.0, "y": 50.0, "yaw": np.pi / 2, "vx": 0.0, "vy": 0.0}

    def placed(points):
        on_platform = Rotation.from_euler("ZY", [0.5, 0.1]).apply(np.array(points, float)) + np.array(
            [1, 0, 1.8]
        )
        return Rotation.from_euler("Z", np.pi / 2).apply(on_platform) + np.array([100, 50, 0])

    messages = [
        {"sensor": "boxes", "t": 0.0, "px": [5.0], "py": [0.0]},
        {"sensor": "roof", "t": 0.1, "points": ground(1000, 4)},
        {"sensor": "roof", "t": 0.2, "points": ground(100_000).astype(float)},
        {
            "sensor": "laser",
            "t": 0.3,
            "ranges": np.float32([2, 0, np.nan, 3]),
            "phi_start": 0.0,
            "phi_step": 0.5,
        },
        {"sensor": "front", "t": 0.4, "rho": [10.0, 20.0], "phi": [0.0, 0.1], "rho_dot": [0.0, 0.0]},
    ]
    with Daemon({"sensors": sensors}) as daemon, daemon.receiver("returns") as receiver:
        daemon.send([pose, *messages])
        received = [receiver.receive(60) for _ in messages[1:]]
    assert [(each["sensor"], each["t"]) for each in received] == [(m["sensor"], m["t"]) for m in messages[1:]]
    whole, thinned, laser, radar = (np.column_stack([m["px"], m["py"], m["pz"]]) for m in received)
    np.testing.assert_allclose(whole, placed(ground(1000)), atol=1e-4)
    assert wire.MOST_RETURNS / 2 < len(thinned) <= wire.MOST_RETURNS
    np.testing.assert_allclose(thinned.mean(axis=0), placed(ground(100_000)).mean(axis=0), atol=1.0)
    np.testing.assert_allclose(laser, placed([[2, 0, 0], [3 * np.cos(1.5), 3 * np.sin(1.5), 0]]), atol=1e-6)
    np.testing.assert_allclose(radar[0, :2], placed([[10, 0, 0]])[0, :2], atol=0.1)


def test_the_largest_cloud_is_fused_and_a_larger_or_broken_one_is_refused_with_its_cause():
    clouds = [
        {"points": ground(MAX_POINTS, 8)},
        {"points": ground(MAX_POINTS + 1)},
        {"points": bytes(100), "point_step": 16},
        {"points": "sweeps/000.pcd"},
    ]
    with Daemon({"sensors": {"roof": ROOF}}) as daemon:
        daemon.send({"sensor": "roof", "t": n / 10} | cloud for n, cloud in enumerate(clouds))
        status = daemon.status()
        assert (status["fused"], status["refused"]) == (
            1,
            {"too_large": 1, "bad_point_step": 1, "wrong_type": 1},
        )
        with daemon.sender() as sender, pytest.raises(ValueError, match="limit of 64 MiB"):
            sender.send({"sensor": "roof", "t": 1.0, "points": np.zeros((MAX_POINTS, 9), "f4")})


def test_clouds_that_outrun_the_daemon_fill_neither_its_memory_nor_the_senders():
    cloud = {"sensor": "roof", "points": ground(250_000, 8)}  # 8 MB
    with Daemon({"sensors": {"roof": ROOF}}) as daemon, daemon.sender() as sender:
        daemon.send([cloud | {"t": 0.0}])
        before = daemon.megabytes("VmHWM")
        sent = 1 + sum(sender.send(cloud | {"t": n / 1000}) for n in range(1, 100))
        daemon.process.send_signal(signal.SIGSTOP)
        taken = sum(sender.send(cloud | {"t": n / 1000}) for n in range(100, 130))
        daemon.process.send_signal(signal.SIGCONT)
        assert taken <= 10
        assert sender.flush()
        status = daemon.status()
        assert sent + taken == 130 - sender.dropped == status["received"] == status["fused"] + status["shed"]
        assert daemon.megabytes("VmHWM") < before + 64 + 17 * 8 + 30  # the backlog, and ZeroMQ's queue


def test_a_cloud_arrives_whole_from_a_program_that_exits_without_closing():
    script = "import sys, numpy, fusiond.client as c; s = c.Sender(sys.argv[1], wait=60); "
    script += "s.send({'sensor': 'roof', 't': 0.0, 'points': numpy.ones((10**6, 4), 'f4')})"
    with Daemon({"sensors": {"roof": ROOF}}) as daemon:
        subprocess.run([sys.executable, "-c", script, daemon.input], check=True, timeout=PATIENCE)
        assert daemon.status(lambda status: status["received"])["fused"] == 1


def test_a_small_message_overtakes_sweeps_that_wait_with_it():
    sensors = {"roof": ROOF, "rear": ROOF, "radar": {"kind": "radar"}}
    radar = {"sensor": "radar", "rho": [10.0], "phi": [0.0]}
    with (
        Daemon({"sensors": sensors}) as daemon,
        daemon.receiver("detections") as fused,
        daemon.sender() as sender,
    ):

        def order(t):
            # While the first and largest is fused, the others arrive.
            sender.send({"sensor": "roof", "t": t, "points": large})
            sender.send({"sensor": "rear", "t": t, "points": small})
            sender.send(radar | {"t": t})
            return [fused.receive(60)["sensor"] for _ in sensors]

        large, small = ground(250_000), ground(10_000)
        assert any(order(n / 10)[-1] == "rear" for n in range(50))
