"""Blunders in a set-up are named with their cause and size, and sound recordings are left alone."""

import math
import re

import numpy as np
import pytest

from fusiond import Tracker, load_config
from fusiond.analysis.diagnosis import Diagnosis
from fusiond.analysis.diagnosis.poses import pose_blunder
from fusiond.messages import Pose, Scan
from fusiond.sim import Scene
from scripts import scoreboard
from scripts.diagnosis_accuracy import BLUNDERS, alarms, as_degrees, assessed, recording, trial

SCENE = Scene(seed=2, duration=10.5, moving=True, radar_mount=(2.0, 0.5, 0.4))


def blamed(seconds):
    return {(name, s["cause"] or s["verdict"]) for it in seconds for name, s in it.items() if s["advice"]}


@pytest.mark.parametrize("blunder", BLUNDERS)
def test_each_blunder_is_named_and_no_other_sensor_is_blamed(blunder):
    assert trial("moving", blunder, seed=0) == {"it": BLUNDERS[blunder]}


@pytest.mark.parametrize("blunder", ["yaw", "sign", "compensation", "blocked"])
def test_a_real_radar_shows_its_blunder(data, blunder):
    assert trial("nuscenes", blunder, seed=3) == {"it": BLUNDERS[blunder]}


def test_a_radar_turned_by_a_tenth_is_given_its_cure(data):
    seconds = list(
        assessed(
            recording("moving-20"), scoreboard.settings("moving-20", {"sensors.radar.mount.yaw": 0.7}), 8
        )
    )
    assert blamed(seconds) == {("radar", "yaw")}
    radar = seconds[-1]["radar"]
    assert radar["size"] == pytest.approx(-0.1, abs=0.005)
    assert float(re.search(r"mount.yaw = ([\d.]+).*fusiond tune", radar["advice"])[1]) == pytest.approx(
        0.6, abs=0.005
    )


def test_sensors_that_report_points_are_compared_by_what_moves(data):
    config = scoreboard.settings("junction", {"sensors.radar.mount.yaw": 0.4})
    assert blamed(assessed(recording("junction"), config, 10)) == {("radar", "yaw")}


def test_of_three_the_one_that_disagrees_is_named_though_it_is_listed_first():
    other = SCENE.model_copy(update={"radar_mount": (-1.0, 0.0, 2.0), "sensors": "radar"})
    messages = [
        *SCENE.messages(),
        *(m | {"sensor": "rear"} for m in other.messages() if m["sensor"] == "radar"),
    ]
    config = SCENE.config()
    config["sensors"]["rear"] = other.config()["sensors"]["radar"]
    config["sensors"]["lidar"]["mount"]["yaw"] = 0.2
    assert blamed(assessed(sorted(messages, key=lambda m: m["t"]), config)) == {("lidar", "yaw")}


@pytest.mark.parametrize(
    ("key", "factor", "cause"), [("rho", 100, "range unit"), ("rho_dot", 3.6, "doppler unit")]
)
def test_other_units_are_named(key, factor, cause):
    messages = [m | {key: [factor * value for value in m[key]]} if key in m else m for m in SCENE.messages()]
    *_, last = assessed(messages, SCENE.config())
    assert blamed([last]) == {("radar", cause)}
    assert last["radar"]["size"] == pytest.approx(1 / factor)


def test_the_verdict_goes_when_the_sensor_is_put_straight():
    knocked, sound = (Scene(duration=22.0, radar_mount=(0.0, 0.0, yaw)) for yaw in (0.3, 0.0))
    messages = [
        a if sound.start + 4 < a["t"] < sound.start + 12 else b
        for a, b in zip(knocked.messages(), sound.messages(), strict=True)
    ]
    seconds = list(assessed(messages, sound.config()))
    assert [blamed([seconds[n]]) for n in (3, 11, -1)] == [set(), {("radar", "yaw")}, set()]


@pytest.mark.parametrize("keep", [(), ("vx", "vy", "yaw_rate")])
def test_latitude_sent_as_x_is_blamed_on_the_poses(keep):
    *_, last = assessed((as_degrees(message, keep) for message in SCENE.messages()), SCENE.config())
    assert blamed([last]) == {("ego", "latitude")}


@pytest.mark.parametrize("yaw", [0.0, 0.7, 2.0])
def test_a_robot_that_creeps_or_whose_pose_jitters_is_not_on_the_globe(yaw):
    t, unknown = np.arange(0, 30, 0.05), np.full((3, 600), math.nan)
    creeping = 3 + 4j + 5e-5 * t * np.exp(1j * yaw)
    jittering = 3 + 4j + np.random.default_rng(0).normal(0, 1e-4, (600, 2)) @ [1, 1j]
    for path in (creeping, jittering):
        assert pose_blunder(np.transpose([t, path.real, path.imag, t * 0 + yaw, *unknown])) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_no_detections_or_poses_upset_it(seed):
    random = np.random.default_rng(seed)
    scales = random.choice([0.0, 1e-7, 1.0, 30.0, 30.0, 1e7], 7)
    sensors = SCENE.config()["sensors"]
    sensors["radar"] |= {"mount": {"roll": 3.0 * (seed % 2)}, "rho_dot_compensated": seed % 3 == 0}
    sensors["radar"] |= (
        {"rotation": {"period": 0.3}} if seed % 4 == 0 else {"rho_dot_limit": 1e-3} if seed % 4 == 1 else {}
    )
    config = load_config({"sensors": sensors})
    diagnosis, t = Diagnosis(config), 0.0
    for n in range(120):
        t += random.choice([0.0, 0.05, 0.1, 0.1, 3.0 * (seed % 5 == 0)])
        x, y = scales[5:] * (t if seed % 2 else random.normal(size=2))
        diagnosis.evidence.offer("ego", Pose(t, x, y, scales[0] * t, math.nan, math.nan, math.nan))
        for name, scale in (("lidar", scales[:2]), ("radar", scales[2:5][: 2 + (n % 7 > 0)])):
            rows = int(random.choice([0, 1, 30]))
            columns = abs(random.normal(size=(len(scale), rows))) * scale[:, None]
            diagnosis.evidence.offer(name, Scan(t, 0, rows, len(scale), 0, True, columns.tobytes()))
        if n % 20 == 19:
            list(diagnosis.round())
    assert all(math.isfinite(blunder.size or 0) for blunder in diagnosis.blunders().values())


def test_the_sample_stays_small_whatever_comes():
    tracker = Tracker()
    diagnosis, random = Diagnosis(tracker.config), np.random.default_rng(0)
    tracker.observer = diagnosis.evidence.offer
    for n in range(1000):
        px, py = random.uniform(-500, 500, (2, 300 if n % 50 == 0 else 20))
        tracker.feed({"sensor": "lidar", "t": n / 100, "px": px, "py": py})
        if n % 100 == 99:
            list(diagnosis.round())
    assert 2000 < len(diagnosis.evidence.detections["lidar"].t) < 11_000


@pytest.mark.parametrize("scene", ["ferry-13", "ferry-17", "kitti-03", "nuscenes-1077", "ti-walk"])
def test_a_sound_real_recording_reads_as_fine(data, scene):
    share, causes = alarms(scene)
    assert share <= 0.02, causes
