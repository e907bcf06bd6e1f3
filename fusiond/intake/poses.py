"""Reads poses, in a plane or on the globe."""

import math
from collections.abc import Mapping
from typing import Any

from fusiond.geodesy import LocalPlane
from fusiond.intake.values import read_number
from fusiond.messages import GEOGRAPHIC_KEYS, MessageError, Pose

_OPTIONAL = {"vx": math.nan, "vy": math.nan, "yaw_rate": math.nan, "z": 0.0, "roll": 0.0, "pitch": 0.0}


class PoseReader:
    keys = frozenset({*Pose._fields, *GEOGRAPHIC_KEYS})

    def __init__(self) -> None:
        self.plane: LocalPlane | None = None  # once a geographic pose has come

    def read(self, message: Mapping[str, Any], t: float) -> Pose:
        vx, vy, *rest = (
            default if message.get(key) is None else read_number(message, key)
            for key, default in _OPTIONAL.items()
        )
        if math.isnan(vx) != math.isnan(vy):
            raise MessageError("missing_field", "a pose has both vx and vy or neither")
        if message.get("lat") is None or message.get("x") is not None:
            x, y, yaw = read_number(message, "x"), read_number(message, "y"), read_number(message, "yaw")
            return Pose(t, x, y, yaw, vx, vy, *rest)
        lat, lon, heading = map(read_number, [message] * 3, GEOGRAPHIC_KEYS, (90.0, 360.0, 720.0))
        if lat == lon == 0.0:
            raise MessageError("out_of_range", "lat and lon are both 0, as from a receiver without a fix")
        self.plane = self.plane or LocalPlane(lat, lon)
        x, y, turn = self.plane.to_plane(lat, lon)
        if not abs(x) + abs(y) < 1e8:
            raise MessageError("out_of_range", "lat and lon are across the globe from the first fix")
        yaw = math.remainder(turn + math.radians(90.0 - heading), math.tau)
        velocity = complex(vx, vy) * complex(math.cos(turn), math.sin(turn))  # it was east and north
        return Pose(t, x, y, yaw, velocity.real, velocity.imag, *rest)
