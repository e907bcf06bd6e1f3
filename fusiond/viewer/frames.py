"""The question that the page asks, and a snapshot in the form in which the page draws it."""

import base64
from typing import Any

import msgpack
import numpy as np
from pydantic import BaseModel, FiniteFloat

from fusiond import wire
from fusiond.viewer.snapshots import Message, Snapshot

TRAIL_STEP, TRAIL_POINTS = 0.25, 16  # s between the points of a trail, and how many the page keeps
ORIGIN = {"x": 0.0, "y": 0.0, "yaw": 0.0}
_EXACT = ("id", "class", "px", "py")
_ROUGH = ("vx", "vy", "existence", "moving", "length", "width", "yaw")  # float32 prints in half the digits
_NO_STATUS: Message = {"sensors": [], "problems": [], "platform": None}


class Question(BaseModel):
    position: FiniteFloat = 0.0  # s into a file
    selected: int | None = None  # the id of the track whose details are wanted
    returns: bool = False  # the raw returns are wanted
    past: bool = False  # also the pictures before it, for trails
    strip: bool = False  # also the strip along a file's slider


def frame_of(snapshot: Snapshot, question: Question, running: str) -> dict[str, Any]:
    """`running` is its state while scans are being fused."""
    status = msgpack.unpackb(snapshot.status) if snapshot.status else _NO_STATUS
    picture = picture_of(snapshot.columns, question.selected)
    scans = [msgpack.unpackb(packed) for packed in snapshot.scans]
    current = picture["t"] is not None and not picture["stale"]
    # The platform goes on under a stale picture, but the last status may be older than that picture.
    poses = [pose for pose in (picture["platform"], status["platform"]) if pose][: 1 if current else 2]
    return picture | {
        "state": running if current else "stale" if picture["stale"] else "idle",
        "platform": max(poses, key=lambda pose: pose["t"], default=ORIGIN),
        "sensors": [sensor | _scan_of(sensor, scans, question.returns) for sensor in status["sensors"]],
        "problems": status["problems"],
        "truth": snapshot.truth and msgpack.unpackb(snapshot.truth),
        "trail_step": TRAIL_STEP,
    }


def picture_of(columns: bytes | None, selected: int | None = None) -> dict[str, Any]:
    """The tracks as the page draws them, and the selected one in full."""
    if columns is None:
        nothing: dict[str, Any] = dict.fromkeys(("epoch", "t", "platform", "selected"))
        return nothing | {"stale": False, "class_names": [], "tracks": {key: [] for key in _EXACT + _ROUGH}}
    message = wire.decode_output("columns", columns)
    tracks = {key: message[key] for key in _EXACT} | {key: message[key].astype(np.float32) for key in _ROUGH}
    for name, index in (("xx", 0), ("xy", 1), ("yy", 5)):
        tracks[name] = message["cov"][:, index].astype(np.float32)
    header = {key: message[key] for key in ("epoch", "t", "stale", "platform", "class_names")}
    return header | {"tracks": tracks, "selected": _details(message, selected)}


def _details(columns: Message, selected: int | None) -> dict[str, Any] | None:
    if selected not in (ids := columns["id"].tolist()):
        return None
    (track,) = wire.tracks_in(columns, [ids.index(selected)])
    # As text, since JavaScript rounds large integers.
    return track | {"labels": {sensor: str(label) for sensor, label in track["labels"].items()}}


def _scan_of(sensor: Message, scans: list[Message], with_returns: bool) -> dict[str, Any]:
    own = [scan for scan in scans if scan["sensor"] == sensor["name"] and sensor["verdict"] != "silent"]
    sweep = [scan for scan in own if "px" in scan]
    detections = {key: [value for scan in sweep for value in scan[key]] for key in ("px", "py")}
    returns = None
    if with_returns and (scan := next((scan for scan in own if "returns" in scan), None)):
        returns = scan["returns"] | {
            "t": scan["t"],
            "points": base64.b64encode(scan["returns"]["points"]).decode(),
        }
    return {"detections": detections | {"t": sweep[-1]["t"] if sweep else None}, "returns": returns}
