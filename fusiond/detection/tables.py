"""The arrays that the stages of detection share.

All work is done in the level frame: the tracks' axes, with the origin at the sensor.
"""

import numpy as np

# A return is filed by column (bearing), ring (horizontal range) and row (elevation).
CLOUD_COLUMNS = 1024  # of 0.35 degrees: two returns a beam from the usual spinning lidar
SCAN_COLUMNS = 2048
ROWS = 128  # of about half a degree
RINGS = 384
RINGS_PER_ROOT_METRE = 24.0  # a ring is 8 cm deep at 1 m, 26 cm at 10 m and 53 cm at 40 m
MAX_RANGE = 250.0  # m
MIN_RANGE = 0.02  # m; drivers write zeros for beams without a return

MAX_SEGMENTS = 1024

# Ranges and heights of single returns are 16-bit centimetres, which halves the memory they pass through.
PER_METRE = 100.0
LEVEL = 1 << 15  # the height of the sensor itself
# A range image, indexed by row and column, holds each pixel's nearest return or one of these.
NO_RETURN = 65534  # a beam went that way
UNSEEN = 65535  # none is known to have

FOREGROUND, BACKGROUND, PLATFORM, SPECK = range(4)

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
        ("box", "i4"),  # the track's box that it lies in, or -1
        ("parent", "i4"),  # in the forest of clusters
        ("column", "i2"),
        ("row", "u1"),  # of the return at `high`
        ("layer", "u1"),  # hits of different layers are never joined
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
        ("start", "i8"),  # its hits are members[start:stop], from right to left
        ("stop", "i8"),
        ("background", "?"),
        ("structure", "?"),  # a piece of something that no vehicle could be
        ("free_standing", "?"),  # the beams on both sides passed it
        ("oriented", "?"),  # `yaw` follows a face of it, and not merely the line of sight
        ("no_object", "?"),  # a part of the platform, or a bank in the ground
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
        ("mean_range", "f8"),  # of a flat scan's returns
        ("vx", "f8"),
        ("vy", "f8"),
        ("yaw_rate", "f8"),
    ],
    align=True,
)

PX, PY, LENGTH, WIDTH, YAW, VX, VY, MOVING = range(8)  # the columns of a track's box
