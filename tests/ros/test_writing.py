"""`fusiond track --format mcap`."""

import io
import json
import math
import subprocess
from collections import defaultdict

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.stream_reader import StreamReader
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from fusiond.sim import Scene
from tests.processes import FUSIOND, PATIENCE
from tests.ros import bags

KINDS = {2: "u1", 6: "u4", 7: "f4", 8: "f8"}


def written(path, *arguments):
    """Through a pipe. Returns the messages by topic, decoded by the bag's own definitions."""
    command = [*FUSIOND, "track", *arguments, "--format", "mcap"]
    result = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=True)
    path.write_bytes(result.stdout)
    topics = defaultdict(list)
    with AnyReader([path]) as reader:
        for link, _, data in reader.messages():
            topics[link.topic].append(reader.deserialize(data, link.msgtype))
        humble = get_typestore(Stores.ROS2_HUMBLE)
        assert all(
            reader.typestore.hash_rihs01(x.msgtype) == humble.hash_rihs01(x.msgtype)
            for x in reader.connections
        )
    return topics, result.stderr.decode()


def points_in(cloud):
    layout = {field.name: (KINDS[field.datatype], field.offset) for field in cloud.fields}
    return np.ndarray(cloud.width, np.dtype(layout), cloud.data, strides=[cloud.point_step])


def test_the_bag_is_sound_and_holds_the_tracks(run, tmp_path, data):
    scene = data / "scenes/moving-20"
    lines = (scene / "messages.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "in.jsonl").write_text("".join(lines[:300]))
    arguments = tmp_path / "in.jsonl", "--config", scene / "config.toml"
    topics, _ = written(tmp_path / "out.mcap", *arguments)
    content = (tmp_path / "out.mcap").read_bytes()
    records = list(StreamReader(io.BytesIO(content), validate_crcs=True).records)
    assert next(x for x in records if hasattr(x, "data_section_crc")).data_section_crc
    reader = make_reader(io.BytesIO(content), validate_crcs=True)
    assert reader.get_header().profile == "ros2"
    assert all(chunk.uncompressed_size for chunk in reader.get_summary().chunk_indexes)
    assert len([*reader.iter_messages()]) == sum(map(len, topics.values()))

    pictures = run("track", *arguments).lines
    assert {len(messages) for messages in topics.values()} == {len({picture["t"] for picture in pictures})}
    picture, markers, cloud = (
        pictures[-1],
        topics["/fusiond/markers"][-1].markers,
        topics["/fusiond/tracks"][-1],
    )
    (link,) = topics["/tf"][-1].transforms
    assert link.header.frame_id == cloud.header.frame_id == markers[1].header.frame_id == "map"
    assert cloud.header.stamp.sec + cloud.header.stamp.nanosec / 1e9 == pytest.approx(picture["t"], abs=1e-6)
    turn = link.transform.rotation
    assert link.transform.translation.x == picture["platform"]["x"]
    assert 2 * math.atan2(turn.z, turn.w) == pytest.approx(picture["platform"]["yaw"])

    classes = next(reader.iter_metadata()).metadata
    by_group = {(marker.ns, marker.id): marker for marker in markers}
    assert markers[0].action == markers[0].DELETEALL
    assert len(picture["tracks"]) > 10
    for track, point in zip(picture["tracks"], points_in(cloud), strict=True):
        assert classes[str(point["class"])] == track["class"]
        for key in ("id", "vx", "vy", "length", "width", "height", "yaw"):
            assert point[key] == pytest.approx(track[key], rel=1e-6)
        assert [point[axis] for axis in "xyz"] == pytest.approx([track[f"p{axis}"] for axis in "xyz"])
        box, label = by_group["boxes", track["id"]], by_group["labels", track["id"]]
        assert (box.type, box.pose.position.x, box.scale.x) == (box.CUBE, track["px"], track["length"])
        assert (label.type, label.text.split()[0]) == (box.TEXT_VIEW_FACING, str(track["id"]))
        if math.hypot(track["vx"], track["vy"]) > 3:
            arrow = by_group["velocities", track["id"]]
            assert (arrow.type, arrow.scale.x) == (box.ARROW, math.hypot(track["vx"], track["vy"]))


def test_times_that_ros_cannot_hold_are_shifted(tmp_path):
    messages = [message | {"t": message["t"] - 1e10} for message in Scene(duration=1, objects=2).messages()]
    (tmp_path / "in.jsonl").write_text(
        "".join(json.dumps(x, default=np.ndarray.tolist) + "\n" for x in messages)
    )
    topics, said = written(tmp_path / "out.mcap", tmp_path / "in.jsonl")
    stamps = [x.header.stamp.sec + x.header.stamp.nanosec / 1e9 for x in topics["/fusiond/tracks"]]
    assert stamps == sorted(set(stamps))
    assert 0 < stamps[0] < stamps[-1] < 4
    assert said.count("to suit ROS's clock") == 1


def test_a_bag_with_fixes_gives_a_bag_with_latitudes_and_its_own_span_of_time(tmp_path):
    records, car = [], {"pz": [0.8], "length": [4.0], "width": [2.0], "height": [1.5], "class": ["car"]}
    for t in bags.T0 + np.arange(30) / 10:
        found = car | {"px": [100.0], "py": [0.0], "yaw": [0.0], "score": [0.9]}
        fix = {"header": bags.header(t, "gps"), "latitude": 50.0, "longitude": 8.0}
        records.append((t, "/objects", bags.boxes(t, "gps", found)))
        if t > bags.T0:  # the first scan waits for a pose
            records.append((t, "/compass_hdg", ("std_msgs/msg/Float64", {"data": 0.0})))
            records.append((t, "/fix", ("sensor_msgs/msg/NavSatFix", fix)))
    topics, _ = written(tmp_path / "out.mcap", bags.write_bag(tmp_path / "in", records))
    assert topics["/fusiond/tracks"][0].header.stamp.sec == bags.T0
    (point,) = points_in(topics["/fusiond/tracks"][-1])
    assert (point["x"], point["y"]) == pytest.approx((0, 100), abs=0.1)
    assert (point["lat"], point["lon"]) == pytest.approx((50 + 100 / 111_229, 8), abs=2e-6)
