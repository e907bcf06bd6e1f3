"""The preallocated arrays that the kernels work on."""

from typing import TypeAlias

import numpy as np

from fusiond.config.sensors import MAX_CORNERS, MAX_POLYGONS
from fusiond.filters.interface import ESTIMATE_FIELDS
from fusiond.jit import MATRIX, Record
from fusiond.messages import MAX_DETECTIONS, MAX_SENSORS, MAX_TRACKS, TRACK_ROW
from fusiond.models.measurement import LOOK

RINGS, SECTORS = 28, 32  # of a sensor's clutter map
BEARINGS = 64
MAX_CANDIDATES = 8  # detections weighed for one track
MAX_CELL_BITS = 17  # of a spatial index
MAX_FOUND = 128  # points that one spatial query returns


def _record(*fields: tuple[object, ...], **names_by_type: str) -> np.dtype[np.void]:
    scalars = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype([*fields, *scalars], align=True)


# What a rewind restores: SCENE, TRACK, the filter's state rows and MEMORY.

SCENE = _record(
    ("tracks", "i8"),  # rows in use, in order of birth
    ("next_serial", "i8"),
    ("confirmed", "i8"),  # as of the last retirement
    ("newly_confirmed", "i8"),
    ("retired_at", "f8"),
    ("merged_at", "f8"),
)

TRACK = _record(
    *ESTIMATE_FIELDS,
    ("t", "f8"),  # of the estimate and of the two probabilities below
    ("visible", "f8"),  # probability that the object exists and can be detected
    ("hidden", "f8"),  # probability that it exists but is occluded
    ("floor", "f8"),  # the track is retired when their sum falls to this
    ("id", "i8"),  # 0 until confirmed
    ("born", "f8"),
    ("confirmed_at", "f8"),  # infinite while tentative
    ("last_seen", "f8"),
    ("close_since", "f8"),  # since when it has looked like an older track's duplicate
    ("close_until", "f8"),
    # One bit a sensor:
    ("sensors", "i8"),  # has seen it
    ("swept", "i8"),  # has seen it in the sweep of single detections still open
    ("missed", "i8"),  # has missed it since it was last seen
    ("doubted", "i8"),  # missed it, then another sensor saw it
    ("blocked", "i8"),  # did so twice running
    *((f"spread_{axes}", "f4") for axes in ("xx", "xy", "yy")),  # m^2, of its returns about its centre
    ("extra_returns", "f4"),  # running mean, per sweep
    *((f"pull{i}", "f4") for i in range(4)),  # H' y / S of the last outlier
    ("wary", "i1"),  # hits for which that outlier is remembered
    ("extended", "i1"),  # it gives several returns a sweep
    ("fused_returns", "i1"),  # extra ones, in its last sweep
    ("last_slot", "i1"),
)

MEMORY = _record(
    ("sweeps", "i8"),
    ("swept_at", "f8"),  # start of its latest sweep
    ("heard_at", "f8"),
    ("open_detections", "i8"),  # single detections in that sweep
    ("period", "f8"),  # 0 until known
    ("looks", "f8"),  # sweeps in the clutter map; this and the next five fade together
    ("clutter", "f8"),
    ("samples", "f8"),  # detections that sized the area they come from
    ("ring_sum", "f8"),
    ("centre_x", "f8"),
    ("centre_y", "f8"),
    ("x", "f8"),  # where it last was
    ("y", "f8"),
    ("frontier", "f8"),  # m
    ("recent_frontier", "f8"),  # since the last fading
    # Of tracks past another sensor's frontier, and past its own:
    ("frontier_expected", "f8", 2),  # hits, if they were all still there
    ("frontier_shortfall", "f8", 2),  # how many of those it did not get
    ("bias_sum", "f8", 3),  # this and the last line: see SensorReport
    ("cells", "f4", RINGS * SECTORS),
    f8="detections ignored associated innovations nis_sum chances chances_taken unborn",
)

# What the configuration sets.

SETTINGS = _record(
    ("next_id", "i8"),  # here because a rewind must not take it back
    ("single_object", "i8"),
    ("max_tracks", "i8"),
    f8="max_coast leave_rate confirm publish speed_variance along across accel_density accel_variance",
)

SENSOR = _record(
    *((name, LOOK[name]) for name in LOOK.names or ()),
    ("slot", "i8"),
    ("starts_tracks", "i8"),
    ("trusted_range", "f8"),
    ("nearest_known", "i8"),  # whether the next has been worked out for this message
    ("nearest", "f8", BEARINGS),  # m to the nearest confirmed track on each bearing
    ("first_edge", "i8"),  # its excluded polygons, in `Tables.edges`
    ("last_edge", "i8"),
    ("clutter_per_scan", "f8"),  # NaN when unknown
    ("area", "f8"),  # m^2 in view; infinite when unknown
    ("cell_areas", "f4", RINGS * SECTORS),
    f8="mount_x mount_y mount_yaw min_range max_range cos_half_angle detection_probability"
    " noise0 noise1 noise2 gain0 gain1 gain2",
)

EDGE = _record(f8="x0 y0 x1 y1", i8="closes")  # `closes` marks a polygon's last edge

# Scratch space for one scan.

DETECTION = _record(
    ("background", "f8"),  # density of clutter and new objects, per unit of measurement
    ("birth", "f8"),  # probability of a new object, if no track accounts for it
    ("crowding", "f8"),  # clutter per m^2 here
    ("claims", "f8"),  # sum of the tracks' messages
    ("explained", "f8"),  # probability that a track accounts for it
    ("accounted", "f8"),  # the same for confirmed tracks alone
    ("extras", "f8"),  # density here of the further returns of extended objects
    ("host_distance", "f8"),
    ("host", "i4"),  # the nearest view of which it might be an extra return, or -1
    ("started", "i4"),  # the track it started, or -1
    ("suitors", "i4"),  # tracks that have it as a candidate
    ("cell", "i4"),  # of the clutter map
    f8="z0 z1 z2 x y",  # the measurement; its position in the tracks' frame
)

# A track as the scanning sensor would see it, with S = L D L'.
VIEW = _record(
    ("row", "i4"),
    ("first", "i4"),  # its candidates, in `Tables.pairs`
    ("last", "i4"),
    ("contested", "i4"),  # the nth view holds here the number of the nth that shares a detection
    ("seen", "f8"),  # probability that the sensor sees the object if it is visible
    f8="z0 z1 z2 reach0 reach1 l10 l20 l21 per_d0 per_d1 per_d2",
)

PAIR = _record(
    ("weight", "f8"),  # likelihood ratio against the track being missed and the detection being background
    ("claim", "f8"),  # message from track to detection
    ("probability", "f8"),
    ("distance", "f8"),  # squared Mahalanobis
    ("outlier", "f8"),  # probability that the error is from the heavy tail
    ("detection", "i8"),
)

POINT = _record(f8="u v", i4="index cell")


_POINTS = max(MAX_TRACKS, MAX_DETECTIONS)

# Storage for a spatial index.
INDEX = _record(
    ("loose", POINT, _POINTS),  # filled by the caller
    ("points", POINT, _POINTS),  # sorted by cell
    ("starts", "i4", (1 << MAX_CELL_BITS) + 1),  # of each cell's points
    ("found", "i4", MAX_FOUND),
)

# One record holds them all, so that kernels hand each other a single pointer; an array is seven words.
TABLES = _record(
    ("settings", SETTINGS),
    ("sensors", SENSOR, MAX_SENSORS),
    ("memories", MEMORY, MAX_SENSORS),
    ("scene", SCENE),
    ("tracks", TRACK, MAX_TRACKS),
    ("states", MATRIX),  # the filter's rows lie elsewhere, as their size depends on its settings
    ("detections", DETECTION, MAX_DETECTIONS),
    ("views", VIEW, MAX_TRACKS),
    ("pairs", PAIR, MAX_TRACKS * MAX_CANDIDATES),
    ("spatial", INDEX),
    ("edges", EDGE, MAX_SENSORS * MAX_POLYGONS * MAX_CORNERS),
    ("drawn", TRACK_ROW, MAX_TRACKS),  # the picture
    ("drawn_rows", "i8", MAX_TRACKS),
)
Tables: TypeAlias = Record  # of TABLES
