"""What sensors send: detections and poses."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_DETECTIONS = 50_000  # in one scan
MAX_POINTS = 2_000_000  # in one cloud
MAX_CLOUD_BYTES = 64 << 20
MAX_SENSORS = 64


class Column(NamedTuple):
    """A key of a detection message that holds one value for each detection."""

    kinds: tuple[str, ...]  # of the sensors that may send it
    holds: Literal["measurement", "number", "size", "text"]


_LIDAR, _RADAR, _BOTH, _ANY = ("lidar",), ("radar",), ("lidar", "radar"), ("lidar", "radar", "custom")
DETECTION_COLUMNS = {
    "px": Column(_BOTH, "measurement"),
    "py": Column(_BOTH, "measurement"),
    "rho": Column(_RADAR, "measurement"),
    "phi": Column(_RADAR, "measurement"),
    "rho_dot": Column(_RADAR, "measurement"),
    "score": Column(_ANY, "number"),
    "pz": Column(_BOTH, "number"),
    "length": Column(_BOTH, "size"),
    "width": Column(_BOTH, "size"),
    "height": Column(_BOTH, "size"),
    "yaw": Column(_BOTH, "number"),
    "class": Column(_ANY, "text"),
    "label": Column(_ANY, "text"),
    "vx": Column(_LIDAR, "number"),
    "vy": Column(_LIDAR, "number"),
    "std_px": Column(_LIDAR, "size"),
    "std_py": Column(_LIDAR, "size"),
    "elevation": Column(_RADAR, "number"),
    "rcs": Column(_RADAR, "number"),
}

# The columns that may follow the measurement in a Scan, in order. Only `detection/` makes the last two.
ATTRIBUTES = (
    *(key for key, column in DETECTION_COLUMNS.items() if column.holds != "measurement" and key != "label"),
    "open_ends",
    "motion",
)

GEOGRAPHIC_KEYS = ("lat", "lon", "heading_deg")  # a pose may have these in place of x, y and yaw


class Pose(NamedTuple):
    """The platform in the world frame. Rates that the sender left out are NaN."""

    t: float
    x: float
    y: float
    yaw: float
    vx: float
    vy: float
    yaw_rate: float
    z: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0

    def to_message(self) -> dict[str, float]:
        """The `platform` of a published message."""
        return {key: getattr(self, key) for key in ("t", "x", "y", "z", "roll", "pitch", "yaw")}


class Scan(NamedTuple):
    """One checked message of detections, in its sensor's frame and units."""

    t: float
    slot: int  # the sensor's row in the engine's tables
    rows: int
    size: int  # measurement columns
    attributes: int  # bit n is set where a column of ATTRIBUTES[n] follows them
    whole: bool  # columns and not bare numbers, so that absence is evidence
    columns: bytes  # float64, one column after another. A class is its number; NaN is a value left out.
    labels: tuple[str | int | None, ...] = ()

    def column(self, name: str | int) -> NDArray[np.float64] | None:
        """An attribute by its name, or a measurement column by its place."""
        if isinstance(name, str):
            bit = 1 << ATTRIBUTES.index(name)
            if not self.attributes & bit:
                return None
            name = self.size + (self.attributes & bit - 1).bit_count()
        elif name >= self.size:
            return None
        return np.frombuffer(self.columns, count=self.rows, offset=8 * self.rows * name)
