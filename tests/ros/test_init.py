"""What `fusiond init` finds in a bag."""

import math

import numpy as np
import pytest

from fusiond.config import parse_config, presets
from tests.ros import bags
from tests.ros.bags import T0, cloud, odometry, pose_stamped, scan, tf

TIMES = T0 + np.arange(40) / 10
POINTS = np.random.default_rng(2).uniform(-20, 20, (50, 3))
MOUNTS = [(T0, "/tf_static", tf(0, ("base_link", "laser", {"x": 0.3})))]


@pytest.fixture
def init(run, tmp_path):
    """Takes the records of one moment, as (topic, message), for each of TIMES."""

    def init(moment, first=()):
        records = [*first, *((t, *record) for t in TIMES for record in moment(t, t - T0))]
        result = run("init", bags.write_bag(tmp_path / "bag", records))
        assert result.status == 0, result.err
        return parse_config(result.out), result

    return init


def test_presets(run):
    assert run("init").out == presets.text("fusiond")
    assert run("init", "--preset", "marine").out == presets.text("marine")


def test_a_preset_goes_with_a_bags_sensors(run, data):
    config = parse_config(run("init", data / "bags/people.bag", "--preset", "marine").out)
    assert list(config.sensors) == ["laser"]
    assert config.tracker == parse_config(presets.text("marine")).tracker


def test_what_is_no_bag(run, tmp_path):
    assert "is not a ROS bag" in run("init", __file__).err
    assert "does not exist" in run("init", tmp_path / "none").err


@pytest.mark.parametrize(("drift", "topic"), [(0.0, "/odom"), (1.0, "/tf")])
def test_odometry_is_the_best_source_unless_tf_knows_better(init, drift, topic):
    def moment(t, s):
        yield "/tf", tf(t, ("map", "odom", {"y": s // 1}), ("odom", "base_link", {"x": s}))
        yield "/odom", odometry(t, x=s + drift)
        yield "/localised", odometry(t, "map", x=s)
        yield "/goal_pose", pose_stamped(t, x=3)
        yield "/scan", scan(t)

    config, _ = init(moment, MOUNTS)
    assert (config.sensors["ego"].topic, config.ros.world_frame) == (topic, "odom")
    assert config.sensors["laser"].mount.x == 0.3


def test_a_robot_that_has_not_moved_yet_still_has_poses(init):
    config, _ = init(lambda t, s: [("/tf", tf(t, ("odom", "base_link", {}))), ("/scan", scan(t))], MOUNTS)
    assert config.sensors["ego"].topic == "/tf"


@pytest.mark.parametrize("yaw", [0.0, math.pi])
def test_without_tf_the_scans_choose_the_poses_and_the_way_the_scanner_faces(init, yaw):
    def moment(t, s):
        yield "/a", pose_stamped(t, y=-s, yaw=-0.4 * s)
        yield "/b", pose_stamped(t, x=1.5 * s, y=0.4 * s, yaw=0.2 * s)
        yield "/scan", scan(t, "laser", bags.room(1.5 * s, 0.4 * s, 0.2 * s + yaw), -math.pi, math.tau / 360)

    config, result = init(moment)
    assert config.sensors["ego"].topic == "/b"
    assert abs(config.sensors["laser"].mount.yaw) == pytest.approx(yaw, abs=1e-3)
    assert "no transform from laser to /b" in result.err


@pytest.mark.parametrize("own", ["base_link", "body_2"])
def test_poses_come_from_tf_though_it_lacks_the_sensor(init, own):
    def moment(t, s):
        yield "/tf", tf(t, ("odom", "body_1", {"y": -s}), ("odom", own, {"x": 1.5 * s, "yaw": 0.2 * s}))
        yield "/scan", scan(t, "", bags.room(1.5 * s, 0, 0.2 * s), -math.pi, math.tau / 360)

    config, result = init(moment)
    assert (config.sensors["ego"].topic, config.ros.platform_frame) == ("/tf", own)
    assert f"no transform from an empty frame_id to {own}" in result.err


def test_a_body_that_sways_on_its_footprint(init, tmp_path):
    def moment(t, s):
        yield "/tf", tf(t, ("base_footprint", "base_link", {"pitch": s / 100}))
        yield "/odom", odometry(t, child="base_footprint", x=s)
        yield "/scan", scan(t)

    assert init(moment, MOUNTS)[0].sensors["laser"].mount.x == 0.3
    last = bags.of("ego", bags.read(tmp_path / "bag")[1])[-1]
    assert (last["x"], last["pitch"]) == pytest.approx((3.9, 0.039), abs=1e-5)


@pytest.mark.parametrize("yaw", [0.0, 1.0])
def test_a_heading_that_is_not_from_true_east_is_named(init, yaw):
    def moment(t, s):
        head = {"header": bags.header(t, "laser")}
        yield "/imu", ("sensor_msgs/msg/Imu", head | {"orientation": bags.quaternion(yaw=yaw)})
        yield "/fix", ("sensor_msgs/msg/NavSatFix", head | {"latitude": 50.0, "longitude": 8 + s / 1e4})
        yield "/scan", scan(t)

    assert ("57 degrees off the course" in init(moment)[1].err) == bool(yaw)


def test_the_pose_of_something_else_is_not_taken(init):
    ranges = bags.room(0, 0, 0)
    config, result = init(
        lambda t, s: [
            ("/drone", pose_stamped(t, x=s, yaw=s / 3)),
            ("/scan", scan(t, "l", ranges, -math.pi, math.tau / 360)),
        ]
    )
    assert config.pose_source is None
    assert "stands stiller without it" in result.err


def test_nor_is_a_pose_that_the_platform_sees(init):
    config, _ = init(
        lambda t, s: [("/marker", pose_stamped(t, "top", x=s)), ("/points", cloud(t, "top", POINTS))]
    )
    assert config.pose_source is None


def test_copies_maps_and_sensors_without_a_transform_are_left_out_by_name(init):
    def moment(t, s):
        yield "/points", cloud(t, "laser", POINTS)
        yield "/points_filtered", cloud(t, "base_link", POINTS[:20])
        yield "/scan", scan(t)
        yield "/cloud_map", cloud(t, "map", POINTS)
        yield "/rear\nscan", scan(t, "rear")

    config, result = init(moment, MOUNTS)
    assert [sensor.topic for sensor in config.sensors.values()] == ["/points"]
    assert result.out.count("Left out") == 4
    assert "no transform from rear to base_link" in result.err


def test_sensors_that_share_a_topic_are_told_apart_by_frame(init, tmp_path):
    links = [("base_link", side, {"y": y}) for side, y in (("left", 1.0), ("right", -1.0))]
    config, _ = init(
        lambda t, s: [("/scan", scan(t, x)) for x in ("left", "right")], [(T0, "/tf_static", tf(0, *links))]
    )
    assert {name: sensor.mount.y for name, sensor in config.sensors.items()} == {"left": 1, "right": -1}
    _, messages, _ = bags.read(tmp_path / "bag")
    assert len(bags.of("left", messages)) == len(bags.of("right", messages)) == len(TIMES)


@pytest.mark.parametrize("speed", [0.0, 8.0])
@pytest.mark.parametrize(
    ("reverse", "compensated"), [(False, False), (True, False), (False, True), (True, True)]
)
def test_a_radars_doppler_convention(init, speed, reverse, compensated):
    random = np.random.default_rng(5)
    places = random.uniform(50, 120, 30) + 1j * random.uniform(-40, 40, 30)
    velocities = np.where(np.arange(30) < 6, random.uniform(3, 8, 30), 0.0)

    def moment(t, s):
        now = places + (velocities - speed) * s + random.normal(0, 0.05, 30)
        doppler = (velocities - speed * (not compensated)) * np.cos(np.angle(now)) * (-1 if reverse else 1)
        yield "/odom", odometry(t, child="radar", x=speed * s)
        yield "/targets", cloud(t, "radar", bags.table(x=now.real, y=now.imag, velocity=doppler))

    radar = init(moment)[0].sensors["radar"]
    assert (radar.rho_dot_reversed, radar.rho_dot_compensated) == (reverse, compensated and speed > 0)
    assert 0.5 < radar.fov.half_angle < 1.1


@pytest.mark.parametrize("is_cut", [True, False])
def test_a_detectors_range_is_set_only_where_its_boxes_end_all_round(init, is_cut):
    random = np.random.default_rng(4)

    def moment(t, s):
        places = (
            np.sqrt(random.uniform(0, 1, 30))
            * np.exp(1j * random.uniform(-3, 3, 30))
            * (50 if is_cut else 20)
        )
        places[0] = 49.9  # a car that is parked farthest off
        found = dict.fromkeys(("pz", "yaw", "length", "width", "height", "score"), np.ones(30))
        yield (
            "/objects",
            bags.boxes(t, "lidar", found | {"px": places.real, "py": places.imag, "class": "a" * 30}),
        )

    assert init(moment)[0].sensors["boxes"].fov.max_range == (pytest.approx(50, abs=0.11) if is_cut else None)


def test_a_sensor_that_starts_late_is_found(run, tmp_path):
    records = [(T0 + n, "/scan", scan(T0 + n)) for n in range(50)]
    records += [(T0 + 50, "/tf_static", tf(0, ("laser", "top", {"z": 1.0})))]
    records += [(T0 + n, "/points", cloud(T0 + n, "top", POINTS)) for n in range(50, 53)]
    assert (
        parse_config(run("init", bags.write_bag(tmp_path / "bag", records)).out).sensors["lidar"].mount.z == 1
    )
