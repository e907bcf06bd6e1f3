"""Pictures as ROS 2 messages, serialised once for a bag and a live graph alike."""

import colorsys
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusiond.files.bags.clouds import DATATYPES
from fusiond.files.bags.decoding import ros2_types
from fusiond.files.bags.detections import POINT_CLOUD2
from fusiond.files.bags.frames import IDENTITY, Transform
from fusiond.messages import TRACK_ROW

MARKER_TOPIC, MARKER_ARRAY = "/fusiond/markers", "visualization_msgs/msg/MarkerArray"
CLOUD_TOPIC = "/fusiond/tracks"
LATEST_STAMP = 2**31 - 1  # s

_ARROW, _CUBE, _TEXT, _DELETE_ALL = 0, 1, 9, 3
_LEAST_SIZE = 0.05  # m; RViz refuses a scale of zero
_WIDE = ("px", "py", "last_seen", "lat", "lon")  # too large for float32's digits
_CODES = {np.dtype(kind): code for code, kind in DATATYPES.items()}
_NO_BYTES = np.empty(0, np.uint8)

Tracks = Mapping[str, NDArray[Any]]  # TRACK_ROW's fields and any extras, one row a track


def make(kind: str, *fields: Any) -> Any:
    """A message from its type, such as "std_msgs/Header", and its fields in order."""
    return _class_of(kind)(*fields)


def serialised(message: Any) -> bytes:
    return bytes(ros2_types().serialize_cdr(message, message.__msgtype__))


def header(t: float, frame: str) -> Any:
    stamp = divmod(round(min(max(t, 0.0), LATEST_STAMP) * 1e6) * 1000, 10**9)
    return make("std_msgs/Header", make("builtin_interfaces/Time", *stamp), frame)


def markers(head: Any, tracks: Tracks, class_names: Sequence[str], lifetime: int = 0) -> bytes:
    """A box and a label for each track, and for one that moves an arrow to where it will be in a second."""
    life = make("builtin_interfaces/Duration", lifetime, 0)
    texture = make("sensor_msgs/CompressedImage", header(0, ""), "", _NO_BYTES)
    mesh = make("visualization_msgs/MeshFile", "", _NO_BYTES)
    found = []

    def add(group: str, number: int, kind: int, pose: Any, scale: Any, colour: Any, text: str = "") -> None:
        action, size = 0 if group else _DELETE_ALL, make("geometry_msgs/Vector3", *scale)
        unused: tuple[Any, ...] = False, [], [], "", texture, [], text, "", mesh, False
        found.append(
            make(
                "visualization_msgs/Marker",
                head,
                group,
                number,
                kind,
                action,
                pose,
                size,
                colour,
                life,
                *unused,
            )
        )

    add("", 0, _CUBE, _pose(0, 0, 0, 0), (1, 1, 1), _colour(0, 1.0))
    keys = ("id", "px", "py", "pz", "vx", "vy", "yaw", "class", "moving", "length", "width", "height")
    for name, x, y, z, vx, vy, yaw, kind, moving, *box in zip(
        *(tracks[key].tolist() for key in keys), strict=True
    ):
        number, speed, box = name % 2**31, math.hypot(vx, vy), [max(side, _LEAST_SIZE) for side in box]
        add("boxes", number, _CUBE, _pose(x, y, z, yaw), box, _colour(kind, 0.7 if moving > 0.5 else 0.25))
        text, size = f"{name} {class_names[kind]}".removesuffix(" unknown"), min(max(0.3 * box[0], 0.2), 1.0)
        if moving > 0.5 and speed > _LEAST_SIZE:
            arrow = _pose(x, y, z + box[2] / 2, math.atan2(vy, vx))
            add("velocities", number, _ARROW, arrow, (speed, size / 4, size / 4), _colour(kind, 1.0))
            text += f" {speed:.1f} m/s"
        add(
            "labels",
            number,
            _TEXT,
            _pose(x, y, z + box[2] / 2 + size, 0),
            (size,) * 3,
            _colour(kind, 1.0),
            text,
        )
    return serialised(make("visualization_msgs/MarkerArray", found))


def cloud(head: Any, tracks: Tracks) -> bytes:
    """One point for each track: float32 x, y and z, as viewers expect, and then its single numbers."""
    columns = {axis: tracks[f"p{axis}"] for axis in "xyz"}
    columns |= {
        key: column for key, column in tracks.items() if column.ndim == 1 and key not in ("sensors", "pz")
    }
    layout, fields = _layout(tuple(columns))
    points = np.zeros(len(tracks["id"]), layout)
    for key, column in columns.items():
        points[key] = column
    sizes = layout.itemsize, points.nbytes
    return serialised(
        make(POINT_CLOUD2, head, 1, len(points), fields, False, *sizes, points.view(np.uint8), True)
    )


def transform(head: Any, child: str, pose: Transform = IDENTITY) -> bytes:
    shift, turn = make("geometry_msgs/Vector3", *pose[:3]), make("geometry_msgs/Quaternion", *pose[3:])
    link = make("geometry_msgs/TransformStamped", head, child, make("geometry_msgs/Transform", shift, turn))
    return serialised(make("tf2_msgs/TFMessage", [link]))


def columns_of(table: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    return {name: table[name] for name in TRACK_ROW.names or ()}


@cache
def _class_of(kind: str) -> Any:
    return ros2_types().types[kind if "/msg/" in kind else kind.replace("/", "/msg/")]


@cache
def _layout(names: tuple[str, ...]) -> tuple[np.dtype[np.void], list[Any]]:
    integers = {name for name in TRACK_ROW.names or () if TRACK_ROW[name].kind == "i"}
    kinds = ["u4" if name in integers else "f8" if name in _WIDE else "f4" for name in names]
    layout = np.dtype(list(zip(names, kinds, strict=True)), align=True)
    places: Mapping[str, Any] = layout.fields or {}
    return layout, [make("sensor_msgs/PointField", x, places[x][1], _CODES[layout[x]], 1) for x in names]


def _pose(x: float, y: float, z: float, yaw: float) -> Any:
    turn = make("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
    return make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, z), turn)


@cache
def _colour(kind: int, opacity: float) -> Any:
    hue = 0.55 + 0.382 * kind  # steps of the golden angle keep any number of classes apart
    return make("std_msgs/ColorRGBA", *colorsys.hsv_to_rgb(hue % 1, 0.7, 1.0), opacity)
