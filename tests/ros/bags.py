"""Writes bags for the tests, with rosbags' own writers. A message is a type and nested maps of its fields."""

import math
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from fusiond.files.readers import read_entries
from fusiond.files.recording import Start

T0 = 1_700_000_000.0
RADAR = {
    "radar_msgs/msg/RadarReturn": (
        "float32 range\nfloat32 azimuth\nfloat32 elevation\nfloat32 doppler_velocity\nfloat32 amplitude"
    ),
    "radar_msgs/msg/RadarScan": "std_msgs/Header header\nradar_msgs/RadarReturn[] returns",
    "vision_msgs/msg/BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "vision_msgs/msg/Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}
BOX = "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\n"
POSE = "geometry_msgs/PoseWithCovariance pose"
OWN_TYPES = {
    1: {
        "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
        "vision_msgs/msg/ObjectHypothesisWithPose": "int64 id\nfloat64 score\n" + POSE,
        "vision_msgs/msg/Detection3D": BOX + "sensor_msgs/PointCloud2 source_cloud",
    },
    2: {
        "vision_msgs/msg/ObjectHypothesis": "string class_id\nfloat64 score",
        "vision_msgs/msg/ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\n" + POSE,
        "vision_msgs/msg/Detection3D": BOX + "string id",
    },
}


@cache
def types(version):
    store = get_typestore(Stores.ROS1_NOETIC if version == 1 else Stores.ROS2_HUMBLE)
    for name, text in (RADAR | OWN_TYPES[version]).items():
        store.register(get_types_from_msg(text, name))
    return store


def build(store, kind, fields):
    """Fields that are left out are zero or empty."""
    values = {name: _value(store, form, fields.get(name)) for name, form in store.fielddefs[kind][1]}
    return store.types[kind](**values)


def _value(store, form, given):
    node, detail = form
    if node == Nodetype.NAME:
        return build(store, detail, given or {})
    if node == Nodetype.BASE:
        return ("" if detail[0] == "string" else 0) if given is None else given
    inner, size = detail
    if inner[0] == Nodetype.NAME:
        return [_value(store, inner, item) for item in given or []]
    return np.asarray([0] * size if given is None else given, inner[1][0])


def write_bag(path, records, form="mcap", compression=None):
    """`records` are (time of recording, topic, (type, fields)). `form` is ros1, sqlite3 or mcap."""
    version = 1 if form == "ros1" else 2
    store, links = types(version), {}
    if version == 1:
        writer, pack = rosbag1.Writer(path), store.serialize_ros1
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[form.upper()])
        pack = store.serialize_cdr
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        for t, topic, (kind, fields) in records:
            if topic not in links:
                links[topic] = writer.add_connection(topic, kind, typestore=store)
            data = fields if isinstance(fields, bytes) else pack(build(store, kind, fields), kind)
            writer.write(links[topic], round(t * 1e6) * 1000, bytes(data))
    return path


def read(path, config=None, **options):
    """The configuration, the messages and errors, and the warnings."""
    words = []
    first, *rest = read_entries(path, warn=words.append, config=config, **options)
    assert isinstance(first.message, Start)
    return first.message.config, [entry.message for entry in rest], "\n".join(words)


def of(sensor, messages):
    return [message for message in messages if isinstance(message, dict) and message["sensor"] == sensor]


def header(t, frame):
    seconds, nanoseconds = divmod(round(t * 1e6) * 1000, 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame}


def vector(x=0.0, y=0.0, z=0.0):
    return {"x": x, "y": y, "z": z}


def quaternion(roll=0.0, pitch=0.0, yaw=0.0):
    return dict(zip("xyzw", Rotation.from_euler("xyz", [roll, pitch, yaw]).as_quat(), strict=True))


def pose(x=0.0, y=0.0, z=0.0, **angles):
    return {"position": vector(x, y, z), "orientation": quaternion(**angles)}


def tf(t, *links):
    """Each link is a parent, a child and the keys of `pose`."""
    transforms = [
        {
            "header": header(t, parent),
            "child_frame_id": child,
            "transform": dict(zip(("translation", "rotation"), pose(**place).values(), strict=True)),
        }
        for parent, child, place in links
    ]
    return "tf2_msgs/msg/TFMessage", {"transforms": transforms}


def odometry(t, frame="odom", child="base_link", speed=0.0, yaw_rate=0.0, **place):
    twist = {"twist": {"linear": vector(speed), "angular": vector(z=yaw_rate)}}
    fields = {"header": header(t, frame), "child_frame_id": child, "pose": {"pose": pose(**place)}}
    return "nav_msgs/msg/Odometry", fields | {"twist": twist}


def pose_stamped(t, frame="map", **place):
    return "geometry_msgs/msg/PoseStamped", {"header": header(t, frame), "pose": pose(**place)}


def scan(t, frame="laser", ranges=(2.0, 2.1, 2.2), start=-0.5, step=0.5):
    fields = {"angle_min": start, "angle_increment": step, "range_min": 0.1, "range_max": 30.0}
    return "sensor_msgs/msg/LaserScan", {"header": header(t, frame), "ranges": ranges, **fields}


def cloud(t, frame, points, padding=0):
    """`points` is (n, 3), or a structured array of one or two dimensions. `padding` follows each row."""
    if not points.dtype.names:
        points = np.ascontiguousarray(points, "<f4").view([(axis, "<f4") for axis in "xyz"])[:, 0]
    points, codes = np.atleast_2d(points), ["", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
    fields = [
        {"name": name, "offset": offset, "datatype": codes.index(kind.str[1:]), "count": 1}
        for name, (kind, offset) in points.dtype.fields.items()
    ]
    rows = np.pad(points.view(np.uint8), [(0, 0), (0, padding)])
    return "sensor_msgs/msg/PointCloud2", {
        "header": header(t, frame),
        "height": points.shape[0],
        "width": points.shape[1],
        "fields": fields,
        "is_bigendian": points.dtype[0].byteorder == ">",
        "point_step": points.itemsize,
        "row_step": rows.shape[1],
        "data": rows.ravel(),
    }


def table(**columns):
    return np.rec.fromarrays([np.asarray(x, "<f4") for x in columns.values()], names=list(columns)).view(
        np.ndarray
    )


def radar_scan(t, frame, message):
    keys = {"range": "rho", "azimuth": "phi", "doppler_velocity": "rho_dot", "amplitude": "rcs"}
    rows = zip(*(message[key] for key in keys.values()), strict=True)
    returns = [dict(zip(keys, row, strict=True)) for row in rows]
    return "radar_msgs/msg/RadarScan", {"header": header(t, frame), "returns": returns}


def boxes(t, frame, message):
    keys = ("px", "py", "pz", "yaw", "length", "width", "height", "class", "score")
    found = [
        {
            "bbox": {"center": pose(x, y, z, yaw=yaw), "size": vector(length, width, height)},
            "results": [{"hypothesis": {"class_id": name, "score": score}, "id": 7, "score": score}],
        }
        for x, y, z, yaw, length, width, height, name, score in zip(*map(message.get, keys), strict=True)
    ]
    return "vision_msgs/msg/Detection3DArray", {"header": header(t, frame), "detections": found}


def room(x, y, yaw, beams=360):
    """The ranges that a scanner at that pose has of a room of 12 by 7 m, from -pi on."""
    bearings = yaw - math.pi + np.arange(beams) * math.tau / beams + 1e-9
    c, s = np.cos(bearings), np.sin(bearings)
    return np.minimum((np.where(c > 0, 9, -3) - x) / c, (np.where(s > 0, 3, -4) - y) / s)


def points_of(message):
    return np.frombuffer(message["points"], "<f4").reshape(-1, 3)
