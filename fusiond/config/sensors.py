"""The `[sensors.NAME]` tables."""

import math
from typing import Annotated, Literal

from pydantic import Field, model_validator

from fusiond.config.plugins import plugin_or
from fusiond.config.ros import RosName
from fusiond.config.section import Coordinate, NonNegative, Positive, Probability, Section

MAX_POLYGONS = 64
MAX_CORNERS = 256
DEFAULT_COLUMN_SPAN = 100.0

Polygon = Annotated[tuple[tuple[Coordinate, Coordinate], ...], Field(min_length=3, max_length=MAX_CORNERS)]
Polygons = Annotated[tuple[Polygon, ...], Field(max_length=MAX_POLYGONS)]
Angle = Annotated[float, Field(ge=-6.2832, le=6.2832, strict=True)]  # rad


class Mount(Section):
    """Where a sensor sits on the platform."""

    x: Coordinate = 0.0
    y: Coordinate = 0.0
    z: Coordinate = 0.0
    roll: Angle = 0.0
    pitch: Angle = 0.0
    yaw: Angle = 0.0


class Rotation(Section):
    """A spinning sensor, whose `t` is when the beam reached the bearing `end`."""

    period: Positive  # s
    clockwise: bool = True
    end: Angle = 0.0


class FieldOfView(Section):
    min_range: NonNegative = 0.0
    max_range: Positive | None = None
    half_angle: Annotated[float, Field(ge=1e-6, le=3.15, strict=True)] = math.pi  # rad

    @model_validator(mode="after")
    def _ranges_in_order(self) -> "FieldOfView":
        if self.max_range is not None and self.max_range <= self.min_range:
            raise ValueError("max_range must be above min_range")
        return self


class Source(Section):
    """Anything that sends messages."""

    time_offset: Annotated[float, Field(ge=-1e11, le=1e11, strict=True)] = 0.0  # s, added to its `t`
    topic: RosName | None = None  # where it is found in a ROS bag or graph


class PoseSource(Source):
    kind: Literal["pose"] = "pose"
    heading_topic: RosName | None = None  # goes with a `topic` of NavSatFix


class Detector(Source):
    """A sensor that reports objects or raw returns."""

    reports: Literal["objects", "points"] = "objects"
    mount: Mount = Mount()
    frame: RosName | None = None  # the ROS frame that `mount` describes
    fov: FieldOfView = FieldOfView()
    detection_probability: Probability = 0.9
    clutter_per_scan: NonNegative | None = None
    starts_tracks: bool = True
    neutral_score: Coordinate | None = None  # at which a detection is as likely false as real
    rotation: Rotation | None = None
    dwell_time: Positive = 0.015  # s within which single detections of one object are of one sweep
    exclude: Polygons = ()  # in the tracks' frame
    include: Polygons = ()  # if there are any, all else is excluded
    mirrored: bool = False  # its y axis points right, or its bearings run clockwise

    @property
    def columns(self) -> dict[str, float]:
        """The message keys of a measurement, each with its standard deviation."""
        raise NotImplementedError

    @property
    def required_columns(self) -> int:
        """How many of `columns` a message must have."""
        return 2

    @property
    def gains(self) -> tuple[float, ...]:
        """What each column is multiplied by to follow fusiond's conventions."""
        return (1.0, -1.0 if self.mirrored else 1.0, 1.0)


class LidarNoise(Section):
    px: Positive = 0.15
    py: Positive = 0.15


class Lidar(Detector):
    kind: Literal["lidar"] = "lidar"
    std: LidarNoise = LidarNoise()
    velocity_std: Positive = 0.5  # m/s, of `vx` and `vy`

    @property
    def columns(self) -> dict[str, float]:
        return dict(self.std)


class RadarNoise(Section):
    rho: Positive = 0.3
    phi: Positive = 0.03  # rad, whatever `phi_unit` says
    rho_dot: Positive = 0.3


class Radar(Detector):
    kind: Literal["radar"] = "radar"
    std: RadarNoise = RadarNoise()
    phi_unit: Literal["rad", "deg"] = "rad"
    rho_dot_reversed: bool = False  # it reports an approaching object as positive
    rho_dot_compensated: bool = False  # the driver has taken the platform's motion out
    rho_dot_limit: Positive | None = None  # m/s at which Doppler folds

    @property
    def columns(self) -> dict[str, float]:
        return dict(self.std)

    @property
    def gains(self) -> tuple[float, ...]:
        to_radians = math.pi / 180 if self.phi_unit == "deg" else 1.0
        return (1.0, super().gains[1] * to_radians, -1.0 if self.rho_dot_reversed else 1.0)


class CustomSensor(Detector):
    """A sensor whose measurement model is the user's own function."""

    kind: Literal["custom"] = "custom"
    model: Annotated[str, plugin_or()]
    std: Annotated[dict[str, Positive], Field(min_length=1, max_length=3)]  # in the order of `model`
    angles: tuple[str, ...] = ()  # the columns that wrap at ±pi
    clutter_span: Positive | None = None  # the product of the widths over which false detections spread
    starts_tracks: bool = False

    @model_validator(mode="after")
    def _usable(self) -> "CustomSensor":
        if self.starts_tracks or self.exclude or self.include or self.rotation or self.reports == "points":
            raise ValueError(
                "a custom sensor's detections have no position: "
                "leave out starts_tracks, exclude, include, rotation and reports"
            )
        for name in self.std:
            if name in ("sensor", "t", "seq", "score"):
                raise ValueError(f"std.{name}: messages already use that key")
        for name in self.angles:
            if name not in self.std:
                raise ValueError(f"angles: {name!r} is not a key of std")
        return self

    @property
    def columns(self) -> dict[str, float]:
        return self.std

    @property
    def required_columns(self) -> int:
        return len(self.std)

    @property
    def gains(self) -> tuple[float, ...]:
        return (*(-1.0 if self.mirrored and name in self.angles else 1.0 for name in self.std), 1.0, 1.0)[:3]

    @property
    def span(self) -> float:
        widths = (
            2 * self.fov.half_angle if name in self.angles else DEFAULT_COLUMN_SPAN for name in self.std
        )
        return self.clutter_span or math.prod(widths)


Sensor = Annotated[Lidar | Radar | CustomSensor | PoseSource, Field(discriminator="kind")]
