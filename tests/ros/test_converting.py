"""ROS's messages become the right ones of fusiond's."""

import math

import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation

from fusiond.config import load_config
from fusiond.files.bags.frames import FrameTree, Transform
from fusiond.files.errors import InputError
from tests.ros import bags
from tests.ros.bags import T0, cloud, header, odometry, of, points_of, scan, tf

POINTS = np.random.default_rng(2).uniform(-20, 20, (12, 3)).astype("f4")
BOXES = {
    "px": [5.0],
    "py": [1.0],
    "pz": [0.5],
    "yaw": [0.3],
    "length": [4.0],
    "width": [2.0],
    "height": [1.5],
}
BOXES |= {"class": ["car"], "score": [0.8]}


@pytest.fixture
def read(tmp_path):
    def read(records, config=None, form="mcap", **options):
        bag = bags.write_bag(tmp_path / f"bag{len([*tmp_path.iterdir()])}", records, form)
        return bags.read(bag, config and load_config(config), **options)

    return read


def matrix(x=0, y=0, z=0, roll=0, pitch=0, yaw=0):
    whole = np.eye(4)
    whole[:3, :3], whole[:3, 3] = Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix(), (x, y, z)
    return whole


def moved(points, whole):
    return points @ whole[:3, :3].T + whole[:3, 3]


def test_a_tree_of_transforms_agrees_with_matrices():
    a, b, c = np.random.default_rng(3).uniform(-1.5, 1.5, (3, 6))
    tree = FrameTree(10.0)
    for parent, child, place in (("root", "a", a), ("a", "b", b), ("root", "c", c), ("b", "root", a)):
        tree.add(parent, child, 0.0, Transform.from_angles(*place), True)  # the last would close a loop
    found, expected = tree.find("c", "b", 5.0), np.linalg.inv(matrix(*c)) @ matrix(*a) @ matrix(*b)
    assert found.apply(POINTS) == pytest.approx(moved(POINTS, expected))
    assert matrix(*found[:3], *found.angles()) == pytest.approx(expected)
    down = Transform.from_angles(0, 0, 0, 0.3, math.pi / 2, 1.0)
    assert matrix(0, 0, 0, *down.angles()) == pytest.approx(matrix(0, 0, 0, 0.3, math.pi / 2, 1.0), abs=1e-6)


@pytest.mark.parametrize(
    ("layout", "shape", "padding"),
    [
        ([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("ring", "<u2"), ("time", "<f8")], (12,), 0),
        ([("intensity", "u1"), ("z", "<f8"), ("Y", "<f8"), ("x", "<f8")], (3, 4), 0),
        ([("x", ">f4"), ("y", ">f4"), ("z", ">f4")], (4, 3), 5),
    ],
)
def test_a_cloud_of_any_layout(read, layout, shape, padding):
    points = np.zeros(12, layout)
    for name in points.dtype.names:
        points[name] = POINTS[:, "xyz".index(name.lower())] if len(name) == 1 else 1
    _, (message,), _ = read([(T0, "/points", cloud(T0, "lidar", points.reshape(shape), padding))])
    assert np.array_equal(points_of(message), POINTS)


def test_empty_and_false_clouds(read):
    kind, whole = cloud(T0 + 0.2, "lidar", POINTS)
    forms = [
        (kind, {"header": header(T0, "lidar")}),
        (kind, whole | {"width": 13}),
        cloud(T0 + 0.3, "lidar", POINTS),
    ]
    forms += [cloud(T0 + 0.4, "lidar", bags.table(u=[1], w=[2]))]
    _, (empty, short, sound, nameless), _ = read([(T0 + n / 10, "/points", x) for n, x in enumerate(forms)])
    assert (len(empty["points"]), len(points_of(sound))) == (0, 12)
    assert "do not fit" in str(short)
    assert "no x and y, only u, w" in str(nameless)


@pytest.mark.parametrize("name", ["velocity", "doppler", "vrad", "v", "Doppler_Velocity", "vx"])
def test_a_radars_cloud(read, name):
    speeds = {"vx": [-1.2, 0, 0], "vy": [-1.6, 0, 0]} if name == "vx" else {name: [-2, 0, 0]}
    points = bags.table(x=[3, 0, np.nan], y=[4, 0, 1], z=[0, 0, 0], rcs=[9, 0, 0], **speeds)
    config, (message,), _ = read([(T0, "/targets", cloud(T0, "front", points))])
    assert config.sensors["radar"].reports == "points"
    found = [message[key].item() for key in ("rho", "phi", "rho_dot", "rcs")]
    assert found == pytest.approx([5, math.atan2(4, 3), -2, 9])


def test_a_scans_invalid_ranges_are_no_returns(read):
    ranges = [0.01, 2.0, np.inf, np.nan, 30.0, 65.5]
    config, (message,), _ = read([(T0, "/scan", scan(T0, "", ranges, 1.0, -0.25))])
    assert message["ranges"].tolist() == [0, 2, 0, 0, 0, 0]
    assert (message["phi_start"], message["phi_step"]) == (1.0, -0.25)
    assert dict(config.sensors["laser"].fov) == {"min_range": 0.1, "max_range": 30.0, "half_angle": 1.0}


@pytest.mark.parametrize(("form", "name"), [("ros1", "7"), ("sqlite3", "car")])
def test_boxes_of_either_generation(read, form, name):
    _, (message,), _ = read([(T0, "/objects", bags.boxes(T0, "lidar", BOXES))], form=form)
    assert message.pop("class") == [name]
    assert {key: message[key][0] for key in message if key in BOXES} == pytest.approx(
        {key: value[0] for key, value in BOXES.items() if key != "class"}
    )


def test_odometry_of_another_frame_with_its_twist_in_that_frame(read):
    links = ("/base_link", "/imu", {"x": 1.0, "yaw": math.pi / 2}), ("base_link", "laser", {"z": 0.2})
    records = [(T0, "/tf_static", tf(0, *links))]
    for t in (T0, T0 + 0.1):
        records += [(t, "/odom", odometry(t, child="imu", x=5, y=1, yaw=math.pi, speed=2.0, yaw_rate=0.5))]
        records += [(t, "/scan", scan(t))]
    config, messages, _ = read(records)
    assert (config.ros.platform_frame, config.sensors["laser"].mount.z) == ("base_link", 0.2)
    found = [of("ego", messages)[0][key] for key in ("x", "y", "yaw", "vx", "vy", "yaw_rate")]
    assert found == pytest.approx([5, 0, math.pi / 2, -1.5, 0, 0.5])


@pytest.mark.parametrize("yaw", [0.0, 1.0])
def test_a_twist_in_the_wrong_frame_is_not_believed_and_one_jump_is_no_such_sign(read, yaw):
    records = []
    for s in np.arange(40) / 10:
        moving = odometry(T0 + s, child="laser", x=5 * s + 30 * (s > 2), yaw=yaw, speed=5.0)
        records += [(T0 + s, "/odom", moving), (T0 + s, "/scan", scan(T0 + s))]
    _, messages, words = read(records)
    assert {"vx" in pose for pose in of("ego", messages)[10:]} == {not yaw}
    assert ("disagrees with its poses" in words) == bool(yaw)


@pytest.mark.parametrize("source", ["tf", "odometry"])
def test_a_cloud_that_is_already_in_the_world_goes_back_to_its_sensor(read, source):
    mount = {"x": 1.0, "z": 1.8, "pitch": 0.1}
    records = [(T0, "/tf_static", tf(T0, ("base_link", "velodyne", mount)))]
    for n in range(8):
        t, late = T0 + n / 10, T0 + n / 10 + 0.25  # poses are recorded late, and fall between the sweeps
        place = {"x": n / 2, "yaw": n / 50}
        moving = (
            ("/tf", tf(t, ("odom", "base_link", place)))
            if source == "tf"
            else ("/odom", odometry(t, **place))
        )
        world = moved(POINTS, matrix(x=n / 2 + 0.25, yaw=n / 50 + 0.01) @ matrix(**mount))
        world[0] = 0
        records += [(late, *moving), (t + 0.05, "/registered", cloud(t + 0.05, "odom", world))][: 1 + (n < 7)]
    config, messages, _ = read(sorted(records, key=lambda record: record[0]))
    assert config.sensors["lidar"].mount.z == 1.8
    assert (len(of("ego", messages)), len(messages)) == (8, 15)
    assert [message["t"] for message in messages] == sorted(message["t"] for message in messages)
    for message in of("lidar", messages):
        assert np.isnan(points_of(message)[0]).all()
        assert points_of(message)[1:] == pytest.approx(POINTS[1:], abs=1e-3)


def test_boxes_in_the_world_are_refused_by_name_once_the_poses_end(read):
    records = [
        (T0 + n / 10, "/odom", odometry(T0 + n / 10, x=1 + n / 1e3, yaw=math.pi / 2)) for n in range(3)
    ]
    records += [(t, "/objects", bags.boxes(t, "odom", BOXES)) for t in (T0, T0 + 5)]
    _, messages, _ = read(sorted(records, key=lambda record: record[0]))
    (placed,) = of("boxes", messages)
    assert [placed[key][0] for key in ("px", "py", "yaw")] == pytest.approx([1, -4, 0.3 - math.pi / 2])
    assert "no transform from odom to base_link" in str(messages[-1])


@pytest.mark.parametrize("source", ["/imu", "/heading", "/compass_hdg"])
def test_fixes_with_a_heading(read, source):
    links = [
        ("base_link", x, place) for x, place in (("gps", {"x": 2}), ("imu", {"yaw": 1.0}), ("laser", {}))
    ]
    records = [(T0, "/tf_static", tf(T0, *links))]
    for n in range(4):
        t, yaw = T0 + n / 10, math.radians(90 - 300)
        heading = {
            "/imu": (
                "sensor_msgs/msg/Imu",
                {"header": header(t, "imu"), "orientation": bags.quaternion(yaw=yaw + 1)},
            ),
            "/heading": (
                "geometry_msgs/msg/QuaternionStamped",
                {"header": header(t, ""), "quaternion": bags.quaternion(yaw=yaw)},
            ),
            "/compass_hdg": ("std_msgs/msg/Float64", {"data": 300.0}),
        }[source]
        fix = {
            "header": header(t, "gps"),
            "latitude": 60.0,
            "longitude": 179.99999,
            "status": {"status": -(n == 3)},
        }
        records += [
            (t, source, heading),
            (t, "/fix", ("sensor_msgs/msg/NavSatFix", fix)),
            (t, "/scan", scan(t)),
        ]
    _, messages, _ = read(records)
    first, _, _ = of("ego", messages)
    bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(first["lon"], first["lat"], 179.99999, 60.0)
    assert (first["heading_deg"], bearing % 360, metres) == pytest.approx((300, 300, 2), rel=0.005)
    assert -180 < first["lon"] < -179.9
    assert sum("has no fix" in str(message) for message in messages) == 1


@pytest.mark.parametrize(("stamp", "said"), [(0.0, "stamps of zero"), (77.0, "stamps that stand still")])
def test_useless_stamps_give_way_to_the_time_of_recording(read, stamp, said):
    _, messages, words = read([(T0 + n, "/scan", scan(stamp)) for n in range(5)])
    assert [message["t"] for message in messages if message["t"] != 77.0][-4:] == [
        T0 + n for n in range(1, 5)
    ]
    assert words.count(said) == 1


def test_a_clock_that_starts_at_zero_is_believed_and_another_clock_is_brought_to_it(read):
    records = []
    for t in np.arange(10) / 10:
        records += [(T0 + t, "/odom", odometry(t, child="laser")), (T0 + t, "/scan", scan(5000 + t))]
    config, messages, words = read(records)
    assert of("ego", messages)[0]["t"] == 0
    assert config.sensors["laser"].time_offset == pytest.approx(-5000)
    assert "another clock" in words
    assert "zero" not in words.replace("starts_at_zero", "")


def test_a_scan_that_is_sent_as_it_grows_counts_once(read):
    _, messages, words = read([(T0 + n / 1e4, "/scan", scan(T0, ranges=[2.0] * n)) for n in (1, 2, 3)])
    assert [len(message["ranges"]) for message in messages] == [3]
    assert "2 messages gave way" in words


def test_a_configuration_is_believed_and_the_bag_fills_in_the_rest(read):
    links = [("base_link", frame, {"x": 2.0}) for frame in ("a", "b")]
    records = [(T0, "/tf_static", tf(T0, *links))]
    records += [
        (T0, topic, cloud(T0, frame, POINTS)) for topic, frame in (("/left/points", "a"), ("/p", "b"))
    ]
    tables = {"left": {"kind": "lidar"}, "other": {"kind": "lidar", "topic": "p", "mount": {"x": 3.0}}}
    config, messages, words = read(records, {"sensors": tables | {"lost": {"kind": "radar", "topic": "/q"}}})
    assert [(x.mount.x, x.reports) for x in config.sensors.values()][:2] == [(2, "points"), (3, "points")]
    assert all(np.array_equal(points_of(message), POINTS) for message in messages)
    assert "lost gets nothing: no scans on /q" in words
    # A daemon has only the file, so the returns are moved to where that has the sensor.
    _, messages, _ = read(records, {"sensors": tables}, for_daemon=True)
    assert points_of(of("left", messages)[0]) == pytest.approx(POINTS + np.array([2, 0, 0]), abs=1e-5)
    assert np.array_equal(points_of(of("other", messages)[0]), POINTS)
    config, _, _ = read(records, {"tracker": {"default_class": "boat"}})
    assert (config.tracker.default_class, len(config.detectors)) == ("boat", 2)
    with pytest.raises(InputError, match=r"ego needs poses.*/left/points \(1 sensor_msgs/PointCloud2\)"):
        read(records, {"sensors": tables | {"ego": {"kind": "pose"}}})
