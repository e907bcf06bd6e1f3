"""What goes into the engine and what comes out. Each field is declared here, once."""

from fusiond.messages.detections import (
    ATTRIBUTES,
    DETECTION_COLUMNS,
    GEOGRAPHIC_KEYS,
    MAX_CLOUD_BYTES,
    MAX_DETECTIONS,
    MAX_POINTS,
    MAX_SENSORS,
    Column,
    Pose,
    Scan,
)
from fusiond.messages.reports import REFUSAL_CAUSES, ROW_FAULTS, Event, MessageError, SensorReport
from fusiond.messages.tracks import MAX_TRACKS, TRACK_ROW, Labels, TrackFrame, sensors_in

__all__ = [
    "ATTRIBUTES",
    "DETECTION_COLUMNS",
    "GEOGRAPHIC_KEYS",
    "MAX_CLOUD_BYTES",
    "MAX_DETECTIONS",
    "MAX_POINTS",
    "MAX_SENSORS",
    "MAX_TRACKS",
    "REFUSAL_CAUSES",
    "ROW_FAULTS",
    "TRACK_ROW",
    "Column",
    "Event",
    "Labels",
    "MessageError",
    "Pose",
    "Scan",
    "SensorReport",
    "TrackFrame",
    "sensors_in",
]
