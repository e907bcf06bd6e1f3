"""Blunders in a set-up are named with their cause and size, and sound recordings are left alone."""

import math
import re

import numpy as np
import pytest

from fusiond import Tracker
from fusiond.analysis.diagnosis import Diagnosis
from fusiond.analysis.diagnosis.poses import pose_blunder
from fusiond.sim import Scene
from scripts import scoreboard
from scripts.diagnosis_accuracy import BLUNDERS, alarms, as_degrees, assessed, recording, trial

SCENE = Scene(seed=2, duration=10.5, moving=True, radar_mount=(2.0, 0.5, 0.4))


def blamed(seconds):
    return {(name, s["cause"] or s["verdict"]) for it in seconds for name, s in it.items() if s["advice"]}


@pytest.mark.parametrize("blunder", BLUNDERS)
def test_each_blunder_is_named_and_no_other_sensor_is_blamed(blunder):
    assert trial("moving", blunder, seed=0) == {"it": BLUNDERS[blunder]}


@pytest.mark.parametrize("blunder", ["yaw", "sign", "compensation"])
def test_a_real_radar_shows_its_blunder_by_its_doppler(data, blunder):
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
