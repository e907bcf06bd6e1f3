"""Verdicts on simulated scenes in which one thing is wrong, and how a running daemon reports them."""

from itertools import islice

import pytest

from fusiond import MessageError, Tracker
from fusiond.daemon.health import Health
from fusiond.files.readers import read_messages
from fusiond.sim import Scene
from tests.daemon.test_metrics import scrape
from tests.processes import Daemon, free_port, fusiond, wait_until

SCENE = Scene(seed=1, objects=15, duration=24)
FAULT = range(8, 16)  # seconds into the scene


def assessed(scene, alter=lambda at, message: [message], **radar):
    """The sensors' health at the end of each second. `alter` gives what is sent in a message's place."""
    config = scene.config()
    config["sensors"]["radar"] |= radar
    tracker = Tracker(config)
    health, seconds = Health(tracker, 0.0), []
    for at, original in scene.arrivals():
        if at >= len(seconds) + 1:
            seconds.append(health.assess(len(seconds) + 1.0))
        for message in alter(at, original):
            try:
                tracker.feed(message)
            except MessageError:
                continue
    return seconds


def verdicts(seconds, sensor):
    """Its verdicts in order, each once for as long as it lasted."""
    said = [second[sensor]["verdict"] for second in seconds]
    return [verdict for n, verdict in enumerate(said) if said[n - 1 : n] != [verdict]]


def for_a_while(sensor, change):
    return lambda at, message: (
        change(message) if message["sensor"] == sensor and int(at) in FAULT else [message]
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"moving": True}, {"form": "single"}, {"objects": 1}, {"clutter": 80}, {"radar_delay": 0.2}],
    ids=str,
)
def test_sound_sensors_are_fine_throughout(settings):
    seconds = assessed(SCENE.model_copy(update=settings))
    assert {sensor["verdict"] for second in seconds for sensor in second.values()} == {"fine"}


def test_figures_are_those_of_the_scene():
    last = assessed(SCENE.model_copy(update={"radar_delay": 0.2, "clutter": 15}))[-1]
    assert (last["lidar"]["rate"], last["radar"]["rate"]) == pytest.approx((10, 13.3), abs=0.3)
    assert last["lidar"]["lateness"] == 0
    assert 0.1 < last["radar"]["lateness"] < 0.2
    for sensor in last.values():
        assert sensor["associated"] == pytest.approx(0.46, abs=0.06)
        assert sensor["nis"] == pytest.approx(1.0, abs=0.3)


@pytest.mark.parametrize(
    ("verdict", "change"),
    [
        ("silent", lambda message: []),
        ("blind", lambda message: [message | {"rho": [], "phi": [], "rho_dot": []}]),
        ("wrong clock", lambda message: [message | {"t": message["t"] + 3600}]),
        ("wrong clock", lambda message: [message | {"t": message["t"] * 1000}]),
        ("refused", lambda message: [message | {"phi": None}]),
    ],
)
def test_a_fault_is_named_while_it_lasts_and_blames_no_other_sensor(verdict, change):
    seconds = assessed(SCENE, for_a_while("radar", change))
    assert verdicts(seconds, "radar") == ["fine", verdict, "fine"]
    assert verdicts(seconds, "lidar") == ["fine"]


def test_a_sensor_that_never_sends_is_never_heard():
    seconds = assessed(SCENE, lambda at, message: [message] * (message["sensor"] == "lidar"))
    assert (verdicts(seconds, "radar"), verdicts(seconds, "lidar")) == (["never heard"], ["fine"])


def test_a_sensor_with_a_sweep_every_few_seconds_is_not_silent_between_them():
    def slow(at, message):
        return [message] * (message["sensor"] == "lidar" or round((at - 0.035) / 0.075) % 40 == 0)

    assert verdicts(assessed(SCENE, slow), "radar") == ["fine"]


def test_a_sensor_slower_than_max_lateness_is_told_to_raise_it():
    scene = SCENE.model_copy(update={"radar_delay": 0.45})
    radar = assessed(scene, lambda at, m: [m | {"t": m["t"] - 0.12 * (m["sensor"] == "radar")}])[-1]["radar"]
    assert radar["verdict"] == "late"
    assert "max_lateness" in radar["advice"]


def test_understated_noise_is_named():
    seconds = assessed(SCENE, std={"rho": 0.1, "phi": 0.0033, "rho_dot": 0.1})
    assert verdicts(seconds, "radar")[-1] == "noisier than configured"
    assert seconds[-1]["lidar"]["verdict"] == "fine"


@pytest.mark.parametrize("degrees", [1, 2, 3])
def test_a_sensor_mounted_askew_points_to_tune(degrees):
    scene = SCENE.model_copy(update={"radar_mount": (0.0, 0.0, degrees / 57.3)})
    seconds = assessed(scene, mount={})
    radar = seconds[-1]["radar"]
    assert verdicts(seconds, "lidar") == ["fine"]
    assert radar["verdict"] in ("biased", "misaligned")
    assert "fusiond tune" in radar["advice"]


def test_the_lag_behind_one_turning_object_is_no_bias(data):
    (file,) = (data / "udacity").glob("obj_pose*")
    tracker = Tracker()
    health = Health(tracker, 0.0)
    for n, message in enumerate(read_messages(file), 1):
        tracker.feed(message)
        if n % 20 == 0:
            assert {sensor["verdict"] for sensor in health.assess(n / 20).values()} == {"fine"}


def test_missing_poses_are_blamed_on_their_source():
    seconds = assessed(SCENE.model_copy(update={"moving": True}), for_a_while("ego", lambda message: []))
    assert verdicts(seconds, "ego") == ["fine", "silent", "fine"]
    assert verdicts(seconds, "lidar") == ["fine", "no pose", "fine"]


def test_one_scan_without_a_pose_is_no_verdict():
    def late_poses(at, message):
        slow = message["sensor"] != "ego" and (message["sensor"] == "radar" or round(at * 10) % 18)
        return [] if slow or (message["sensor"] == "ego" and at < 1.6) else [message]

    assert "no pose" not in verdicts(
        assessed(SCENE.model_copy(update={"moving": True}), late_poses)[2:], "lidar"
    )


def test_the_rate_of_a_sensor_that_starts_late_is_right_at_once():
    seconds = assessed(SCENE, lambda at, message: [message] * (message["sensor"] == "lidar" or at > 6.7))
    assert [second["radar"]["rate"] for second in seconds[7:12]] == pytest.approx([13.3] * 5, abs=1.0)


def test_a_time_that_stands_still_is_named():
    seconds = assessed(
        SCENE, lambda at, m: [m | {"t": SCENE.start + 8.01} if at > 8 and m["sensor"] == "radar" else m]
    )
    assert seconds[13]["radar"]["verdict"] == "wrong clock"
    assert "stands still" in seconds[13]["radar"]["advice"]
    assert verdicts(seconds, "lidar") == ["fine"]


def test_a_running_daemon_names_a_misaligned_sensor_and_counts_jumps_of_the_pose():
    scene = Scene(seed=3, duration=8, moving=True, radar_mount=(1.0, 0.0, 0.6))
    config, turn = scene.config(), scene.start + 1
    config["sensors"]["radar"]["mount"]["yaw"] = 0.7
    messages = [
        m | {"x": m["x"] + 20} if m["sensor"] == "ego" and m["t"] > turn else m for m in scene.messages()
    ]
    with Daemon(config) as daemon:
        daemon.send(messages[:-200])
        with daemon.sender() as sender:
            rest = iter(messages[-200:])

            def is_named(status):
                for message in islice(rest, 12):  # so that no sensor falls silent
                    sender.send(message)
                return status["sensors"]["radar"]["verdict"] == "misaligned"

            status = daemon.status(is_named)
    assert status["sensors"]["radar"]["size"] == pytest.approx(-0.1, abs=0.01)
    assert (status["sensors"]["lidar"]["verdict"], status["pose_jumps"]) == ("fine", 1)


def test_status_logs_and_metrics_tell_the_same_story():
    name, port = 'a "li\\dar"\n', free_port()
    tables = {"sensors": {name: {"kind": "lidar"}}, "metrics": {"enabled": True, "port": port}}
    numbers = [0, 1, 2, 2, 5, 6]
    messages = [{"sensor": name, "t": n / 10, "seq": n, "px": [5.0], "py": [1.0]} for n in numbers]

    with Daemon(tables) as daemon:
        daemon.send([*messages, {"sensor": name}])
        sensor = daemon.status(lambda status: status["sensors"][name]["verdict"] == "silent")["sensors"][name]
        assert [sensor[key] for key in ("received", "fused", "lost", "repeated")] == [7, 5, 2, 1]
        assert fusiond("status", "--config", daemon.config).returncode == 1
        assert fusiond("status", "--alive", "--config", daemon.config).returncode == 0
        metrics = scrape(port)
        assert metrics["fusiond_healthy",] == 0
        assert metrics["fusiond_sensor_verdict", name, "silent"] == 1
        assert metrics["fusiond_sensor_lost_messages", name] == 2
        assert metrics["fusiond_sensor_refused_total", "missing_field", name] == 1
        assert metrics["fusiond_latency_seconds", "p99"] > 0
        wait_until(lambda: len(daemon.logs("verdict")) >= 2)
        changes = [(line["was"], line["verdict"], line["level"]) for line in daemon.logs("verdict")]
        assert changes == [("never heard", "fine", "info"), ("fine", "silent", "warning")]


def test_clock_and_pose_events_are_logged_and_a_frozen_picture_is_marked_stale():
    scene = Scene(seed=2, objects=5, duration=2, moving=True)
    with Daemon(scene.config() | {"tracker": {"max_coast": 0.5, "max_pose_age": 0.05}}) as daemon:
        daemon.send(scene.messages())
        epoch = daemon.status()["epoch"]
        daemon.send(scene.model_copy(update={"start": 100.0}).messages())
        assert daemon.status()["epoch"] == epoch + 1
        assert "time jumped" in daemon.wait_for_log("clock reset")["detail"]
        with daemon.sender() as sender, daemon.receiver() as receiver:
            times = (102 + n / 10 for n in range(10**6))

            def answer():  # scans go on, poses do not
                sender.send({"sensor": "lidar", "t": next(times), "px": 0.0, "py": 99.0})
                return receiver.receive(60)

            wait_until(lambda: answer()["stale"])
            assert all(answer()["stale"] for _ in range(5))
        assert "waits for a pose from 'ego'" in daemon.wait_for_log("no pose")["detail"]
