"""What the engine says about its input."""

from dataclasses import dataclass, field
from typing import NamedTuple

# What may be wrong in a scan. A fault in a measurement costs its row, and one in another column that value.
ROW_FAULTS = {
    "not_finite": "NaN, infinity or something not a number",
    "out_of_range": "a value beyond ±1e8",
    "negative_range": "a negative range",
    "bad_value": "an optional value that is not a finite number",
    "bad_size": "a size or deviation that is not between 0 and 1,000 m",
    "unknown_class": "a class that the configuration does not have",
    "bad_label": "a label that is neither an integer nor a short text",
    "too_many_segments": "no room among a sweep's clusters, of which the largest are kept",
}
REFUSAL_CAUSES = (
    *("not_msgpack", "not_a_map", "repeated_key", "too_many_frames", "too_large", "too_many_detections"),
    *("unknown_sensor", "missing_field", "wrong_type", "unequal_columns", "bad_point_step", "missing_extra"),
    *("not_finite", "out_of_range", "negative_range"),
    *("time_unit", "late", "wild_time", "wrong_clock", "repeated", "no_pose"),
)


class MessageError(ValueError):
    """An input message is refused. `cause` is one of REFUSAL_CAUSES."""

    def __init__(self, cause: str, detail: str, sensor: str | None = None) -> None:
        super().__init__(detail)
        self.cause = cause
        self.sensor = sensor  # None unless the message names a configured sensor


class Event(NamedTuple):
    """Something an operator should hear of that did not refuse a message outright."""

    kind: str
    sensor: str | None
    detail: str


@dataclass(slots=True)
class SensorReport:
    """One sensor's totals since the tracker was made. received = fused + pending + sum(refused)."""

    received: int = 0
    fused: int = 0
    refused: dict[str, int] = field(default_factory=dict)  # messages, by cause
    bad_rows: dict[str, int] = field(default_factory=dict)  # rows and values cut from scans, by cause
    lost: int = 0  # gaps in `seq`; falls again when a message was only overtaken
    lateness_sum: float = 0.0  # s behind the newest message, over all received
    clock_offset: float | None = None  # s ahead of the other sensors, while it is on another clock
    clock_rival: str | None = None  # a sensor whose clock disagrees with its own, with no majority for either
    last_t: float | None = None  # of its last well-formed message, as sent
    frozen: bool = False  # more messages have had that time than one sweep explains
    # The sums below are revised when late data is fused, so they may dip slightly.
    detections: float = 0.0
    ignored: float = 0.0  # detections in an excluded polygon or under `min_range`
    associated: float = 0.0  # detections that a confirmed track accounts for
    innovations: float = 0.0  # hits on settled tracks, over which the next two are summed
    nis_sum: float = 0.0  # normalised innovation squared per dimension; its mean should be 1
    bias_sum: tuple[float, ...] = (0.0, 0.0, 0.0)  # innovation over its deviation, per column
    chances: float = 0.0  # times it swept a confirmed track that another sensor had just seen
    chances_taken: float = 0.0  # of those, times it saw the track too
    unborn: float = 0.0  # detections that started no track because the table was full

    def refuse(self, cause: str) -> None:
        self.refused[cause] = self.refused.get(cause, 0) + 1

    @property
    def pending(self) -> int:
        """Messages held back until a pose arrives or a jump in time is borne out."""
        return self.received - self.fused - sum(self.refused.values())
