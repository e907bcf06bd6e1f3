"""The preallocated arrays that the kernels work on."""

from typing import TypeAlias

from fusiond.config.classes import MAX_CLASSES
from fusiond.config.sensors import MAX_CORNERS, MAX_POLYGONS
from fusiond.filters.interface import ESTIMATE_FIELDS
from fusiond.jit import MATRIX, Record, inline, prefetch
from fusiond.messages import MAX_DETECTIONS, MAX_SENSORS, MAX_TRACKS, TRACK_ROW
from fusiond.models.box import BOX_FIELDS
from fusiond.models.classes import CLASS, CLASS_FIELDS
from fusiond.models.grid import INDEX
from fusiond.models.records import record
from fusiond.sensors.records import DETECTION, EDGE, RINGS, SECTORS, SENSOR
from fusiond.sensors.scores import GRADES, MOMENTS

MAX_CANDIDATES = 8  # detections weighed for one track
AHEAD = 8  # rows by which memory is fetched before it is needed
PATCHES = 1024  # in a sensor's map of clutter in the world
DOPPLER_BINS = 32
RUNS, OCCLUSIONS, QUADRANTS = 10, 4, 4  # classes of a look at a track; see visibility.py
BEARINGS = 512  # of the shadows that tracks cast
LAGS = 64  # messages over which a part of a sweep may come round again

# What a rewind restores: SCENE, TRACK, the filter's state rows and MEMORY.

# Of one class; see population.py and manoeuvres.py. The last is a factor, less one.
CENSUS = record(f8="objects movers squares agility")

SCENE = record(
    ("tracks", "i8"),  # rows in use, in order of birth
    ("next_serial", "i8"),
    ("confirmed", "i8"),  # as of the last retirement
    ("newly_confirmed", "i8"),  # since the last merging; they have no id yet
    ("unmerged", "i8"),  # detections since then
    ("retired_at", "f8"),
    ("merged_at", "f8"),
    ("deaths", "f8"),  # of established tracks in view, over the next
    ("lived", "f8"),  # s, summed over established tracks
    ("leave_rate", "f8"),  # 1/s
    ("census", CENSUS, MAX_CLASSES),
)

TRACK = record(
    *ESTIMATE_FIELDS,
    ("t", "f8"),  # of the estimate and of the probabilities
    ("existence", "f8"),  # probability that something is there to cause detections
    ("id", "i8"),  # 0 until confirmed
    ("born", "f8"),
    ("confirmed_at", "f8"),  # infinite while tentative
    ("last_seen", "f8"),
    ("resolved_at", "f8"),
    ("reckoned_at", "f8"),
    ("still_x", "f8"),  # where it is if it stands still
    ("still_y", "f8"),
    ("first_x", "f8"),  # its first detection
    ("first_y", "f8"),
    # One bit a sensor:
    ("sensors", "i8"),  # has seen it
    ("regular", "i8"),  # has seen it more than by chance
    ("swept", "i8"),  # has seen it in the sweep still open
    ("moving", "f8"),  # probability
    ("still_variance", "f8"),  # m^2 on each axis
    ("floor", "f4"),  # the track is retired when its existence falls to this
    ("real", "f4"),  # probability that what is there is an object, and no recurring false detection
    ("confidence", "f4"),  # log odds of that, from its detections alone
    ("unrefuted", "f4"),  # likelihood of the looks that never saw it, if it is real
    ("precision", "f4"),  # m^2: the variance of its position after its last hit
    ("drift_x", "f4"),  # running mean of its innovations, in deviations
    ("drift_y", "f4"),
    ("doppler_fault", "f4"),  # running share of its range rates that were wrong
    ("reckoned_range", "f4"),  # this and the next two: see compensation.py
    ("last_rate", "f4"),
    ("radar_way", "f4"),
    ("extra_returns", "f4"),  # running mean, for each sweep
    ("sweep_returns", "f4"),  # points, in its last sweep
    ("first_count", "f4"),  # how much its first detections counted as clutter
    ("persistence", "f4"),  # of its class
    ("covered_length", "f4"),  # m that its box must have to cover its withheld pieces
    ("clear_hits", "f4"),  # that count against its being a multipath ghost
    ("occlusions", "i4"),  # at its last misses, two bits each
    *BOX_FIELDS,
    *CLASS_FIELDS,
    ("resolved_hits", "i4"),  # by sensors that resolve objects
    ("close_checks", "i4"),  # running, for which it has looked like an older track's duplicate
    ("piece_checks", "i2"),  # likewise, for which it has looked like a piece of another's object
    ("first_cell", "i2"),
    ("first_slot", "i1"),
    ("last_slot", "i1"),
    ("exit_zone", "i1"),  # at the first of its present misses, and whose
    ("exit_slot", "i1"),
    ("refuter", "i1"),  # the slot that `unrefuted` is from
    ("established", "i1"),  # it has lasted, and is beyond doubt; see existence.py
    ("resolved_lately", "i1"),  # a sensor that resolves objects has seen it within its last few sweeps
    ("resolver", "i1"),  # that sensor
    ("missed", "i1"),  # since it was last seen, by a sensor that had it in view
    ("scored", "i1"),  # its confidence comes from a detector's scores
    ("corroborated", "i1"),  # sensors of two kinds have seen it
    ("fused_returns", "i1"),  # extra ones, in its last sweep
    ("has_height", "i1"),
    ("misses", "i1", MAX_SENSORS),  # by each sensor since it last saw the track
)

POLAR_MAP = record(("total", "f8"), ("rings", "f8", RINGS), ("cells", "f4", RINGS * SECTORS))
PATCH = record(i4="key", f4="count since split_at")  # the last two are in looks
WEIGHT = record(f4="value information")  # of a logistic regression

# What is learnt of one sensor.
MEMORY = record(
    ("sweeps", "i8"),
    ("swept_at", "f8"),  # start of its latest sweep
    ("heard_at", "f8"),
    ("settled_at", "f8"),  # end of its first few sweeps
    ("open_messages", "i8"),  # in that sweep, if they are single detections or parts
    ("period", "f8"),  # 0 until known
    ("scans", "i8"),
    ("sector_masks", "u8", LAGS),  # of its last scans: a bit for each bearing that had a detection
    ("recurrence", "f4", LAGS),  # of those bits, by lag
    ("parts", "i8"),  # scans that make up a sweep
    ("looks", "f8"),  # sweeps counted in the maps; all of them fade together
    ("clutter", POLAR_MAP),
    ("births", POLAR_MAP),
    ("all_rings", "f8", RINGS),  # detections of any origin
    ("all_count", "f8"),
    ("patches", PATCH, PATCHES),
    ("doppler_counts", "f4", DOPPLER_BINS),
    ("false_movers", "f8"),
    ("doppler_total", "f8"),
    ("doppler_wrong", "f8"),  # range rates that contradicted their track, of the next
    ("doppler_checked", "f8"),
    ("compensation", "i8"),  # of its Doppler: 1 if it has proved to be, -1 if not, else 0
    ("compensation_at", "f8"),  # when
    ("compensation_doubt", "f8"),  # log odds against the present assumption
    ("by_run", WEIGHT, RUNS),
    ("by_occlusion", WEIGHT, OCCLUSIONS),
    ("by_ring", WEIGHT, RINGS),
    ("by_grade", WEIGHT, GRADES),
    ("coverage", "f4", RINGS * QUADRANTS),  # recent hits on confirmed tracks
    ("all_coverage", "f8"),
    ("farthest", "f4", SECTORS),  # this and the next four: see exits.py
    ("per_nearest", "f4", SECTORS),
    ("farthest_of_all", "f8"),
    ("edge_looks", "f8", 4),
    ("exits", "f8", 4),
    ("shadowed", "f8"),  # false detections behind large objects
    ("shadowed_by_chance", "f8"),
    ("shadow_share", "f8"),  # of its bearings
    ("all_scores", MOMENTS),
    ("false_scores", MOMENTS),
    ("tracked_scores", MOMENTS),
    ("doubtful_scores", MOMENTS),  # those near the neutral one
    ("noise_scales", "f8", GRADES),  # less one
    ("noise_counts", "f8", GRADES),
    ("lasted", "f8"),  # confirmed tracks of its starting that became established, and that ended before
    ("failed", "f8"),
    ("blind_looks", "f8"),  # at established tracks that it has never seen, of the next
    ("established_looks", "f8"),
    ("bias_sum", "f8", 3),  # this and the last line: see SensorReport
    f8="detections ignored associated innovations nis_sum chances chances_taken unborn",
)

# What the configuration sets.

SETTINGS = record(
    ("next_id", "i8"),  # here because a rewind must not take it back
    i8="single_object max_tracks default_class class_count slots adapts",
    f8="max_coast mean_lifetime confirm publish accel_density accel_variance",
)
SHIFT = record(f8="x y yaw cos sin")  # from the engine's frame to that of the poses

# Scratch space for one scan.

# A track as the scanning sensor would see it.
VIEW = record(
    ("row", "i4"),
    ("first", "i4"),  # its candidates, in `Tables.pairs`
    ("last", "i4"),
    ("cell", "i4"),  # of the polar maps
    ("occlusion", "i4"),
    ("in_view", "i4"),
    ("seen", "f8"),  # probability that the sensor detects it
    ("usually_seen", "f8"),  # the same for an object that it has just detected
    ("range", "f8"),
    ("bearing", "f8"),
    ("half_width", "f8"),  # as seen, in BEARINGS
    ("usual_variance", "f8"),  # m^2, of a track with one hit if its speed is like others'; else 0
    ("reach0", "f8"),  # of the search for its candidates
    ("reach1", "f8"),
    f8="z0 z1 z2"  # h(x)
    " h00 h01 h10 h11"  # the derivatives of its first two columns by position
    " s00 s10 s11 s20 s21 s22"  # H P H'
    " still0 still1",  # h at the still position, less h(x)
)

PAIR = record(
    ("weight", "f8"),  # likelihood ratio against the track being missed and the detection being background
    ("claim", "f8"),  # message from track to detection
    ("probability", "f8"),
    ("motion_ratio", "f8"),  # likelihood for moving against still
    ("usual", "f8"),  # probability that a new track's speed is like the others'
    ("doppler_right", "f8"),  # probability
    ("detection", "i8"),
)

CIRCLE = record(f8="x y", f4="radius", i4="row")  # about a track: where its detections can be
# A spatial index of the first `rows` tracks, for single detections. Moving any row sets that to 0.
NEARBY = record(
    ("index", INDEX),
    ("circles", CIRCLE, MAX_TRACKS),  # by row
    ("loose", CIRCLE, MAX_TRACKS),  # those that the grid lacks, being wide or newer
    i8="rows loose_count new_count bits_u bits_v",
    f8="until radius per_u per_v",
)

# One record holds them all, so that kernels hand each other a single pointer; an array is seven words.
TABLES = record(
    ("settings", SETTINGS),
    ("shift", SHIFT),
    ("ground", "f8"),  # the platform's z, on which a box stands until its own is measured
    ("classes", CLASS, MAX_CLASSES),
    ("sensors", SENSOR, MAX_SENSORS),
    ("stand_in", SENSOR),  # for a measurement that is fused in another form than it came in
    ("memories", MEMORY, MAX_SENSORS),
    ("scene", SCENE),
    ("tracks", TRACK, MAX_TRACKS),
    ("blank_track", TRACK),
    ("states", MATRIX),  # the filter's rows lie elsewhere, as their size depends on its settings
    ("detections", DETECTION, MAX_DETECTIONS),
    ("views", VIEW, MAX_TRACKS),
    ("missed", VIEW),  # of a track that an ending sweep did not see
    ("contested", "i4", MAX_TRACKS),  # views that share a candidate with another
    ("pairs", PAIR, MAX_TRACKS * MAX_CANDIDATES),
    ("shadows", "f4", (3, BEARINGS)),  # m; see occlusion.py and multipath.py
    ("spatial", INDEX),
    ("nearby", NEARBY),
    ("edges", EDGE, 2 * MAX_SENSORS * MAX_POLYGONS * MAX_CORNERS),
    ("owners", "i8", MAX_DETECTIONS),  # for each row of a scan, the serial of the track that took it, or -1
    ("drawn", TRACK_ROW, MAX_TRACKS),  # the picture
    ("drawn_rows", "i8", MAX_TRACKS),
)
Tables: TypeAlias = Record  # of TABLES


@inline
def fetch_ahead(tables: Tables, row: int) -> None:
    """For a pass over the tracks. With 10,000 objects, which no cache holds, it saves a quarter of a scan."""
    prefetch(tables.tracks, row + AHEAD)
