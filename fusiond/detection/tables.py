"""The arrays that the stages of detection share.

All work is done in the level frame: the tracks' axes, with the origin at the sensor.
"""

import numpy as np

# A return is filed by column (bearing), ring (horizontal range) and row (elevation).
CLOUD_COLUMNS = 1024  # 0.35 degrees: two returns a beam from the usual spinning lidar
SCAN_COLUMNS = 4096
ROWS = 128  # of about half a degree
RINGS = 512
RINGS_PER_ROOT_METRE = 32.0  # a ring is 6 cm deep at 1 m, 20 cm at 10 m and 40 cm at 40 m
MAX_RANGE = (RINGS / RINGS_PER_ROOT_METRE) ** 2 - 1.0  # m
MIN_RANGE = 0.02  # m; drivers write zeros for beams without a return

MAX_SEGMENTS = 1024

# A range image holds each pixel's nearest return in centimetres, or one of these.
PER_METRE = 100.0
NO_RETURN = 65534  # a beam went that way
UNSEEN = 65535  # none is known to have

# The returns from obstacles in one column and ring. Hits are kept in that order.
HIT = np.dtype(
    [
        ("x", "f4"),  # of the nearest return
        ("y", "f4"),
        ("range", "f4"),
        ("low", "f4"),  # z of the lowest and highest return below head height
        ("high", "f4"),
        ("top", "f4"),  # z of the highest return of all
        ("ground", "f4"),
        ("count", "i4"),
        ("column", "i4"),
        ("box", "i4"),  # the track's box that it lies in, or -1
        ("parent", "i4"),  # in the forest of clusters
        ("background", "?"),
    ],
    align=True,
)

SEGMENT_COLUMNS = (
    *("px", "py", "pz", "length", "width", "height", "yaw"),
    *("open_ends", "motion", "std_px", "std_py", "score"),
)
SEGMENT = np.dtype(
    [
        *((name, "f8") for name in SEGMENT_COLUMNS),
        ("start", "i8"),  # its hits are members[start:stop], in the order of bearing
        ("stop", "i8"),
        ("returns", "i8"),
        ("tracked", "?"),  # most of it lies in the box of a track
        ("background", "?"),
        ("structure", "?"),  # a piece of something larger than any vehicle
        ("free_standing", "?"),  # the beams on both sides passed it
        ("oriented", "?"),  # `yaw` follows a face of it, and not merely the line of sight
    ],
    align=True,
)

# One message's view of the world.
VIEW = np.dtype(
    [
        ("t", "f8"),
        ("x", "f8"),  # the sensor, in the tracks' frame
        ("y", "f8"),
        ("z", "f8"),
        ("column_step", "f8"),  # rad between neighbouring beams
        ("row_step", "f8"),  # 0 for a flat scan
        ("speed", "f8"),  # of the sensor, m/s
        ("turn_rate", "f8"),  # rad/s
    ],
    align=True,
)
