"""What the tracker knows of a sensor and of a detection, whatever their kind."""

from fusiond.messages import ATTRIBUTES
from fusiond.models.measurement import LOOK
from fusiond.models.records import record

RINGS, SECTORS = 28, 32  # of the polar maps about a sensor
OBJECTS, OUTLINES, RETURNS = range(3)  # what a row of a scan is: a whole object, its seen sides, or a point

SENSOR = record(
    *((name, LOOK[name]) for name in LOOK.names or ()),
    # From the configuration:
    ("slot", "i8"),
    ("reports", "i8"),
    ("starts_tracks", "i8"),
    ("resolves", "i8"),  # it detects an object at most once, so that two detections are two objects
    ("scatters", "i8"),  # its detections are raw returns from anywhere on an object
    ("has_multipath", "i8"),
    ("prior_confidence", "f8"),  # log odds that what it keeps detecting is a real object
    ("blind_share", "f8"),  # of the objects in its view, those that it never detects
    ("detection_odds", "f8"),  # their logarithm, before anything is learnt
    ("neutral_score", "f8"),  # NaN when it is to be learnt
    ("span", "f8"),  # where a detection has no position: the volume that clutter spreads over
    ("sweep_per_radian", "f8"),  # s, negative if it spins clockwise; 0 if it does not spin
    ("end_bearing", "f8"),
    ("fold", "f8"),  # m/s between two aliases of a range rate; 0 if it does not fold
    ("declared_compensated", "i8"),
    ("first_edge", "i8"),  # its polygons in `Tables.edges`: those excluded, then those included
    ("first_included", "i8"),
    ("last_edge", "i8"),
    ("prior_looks", "f8"),  # sweeps that `clutter_per_scan` is worth
    ("prior_clutter", "f8", RINGS),  # false detections in so many sweeps
    ("ring_areas", "f8", RINGS),  # m^2 in view
    ("sectors_in_view", "f8"),
    ("mount_position", "f8", 3),
    ("mount_rotation", "f8", 9),
    ("mount_level", "i8"),
    # For one message:
    ("rotation", "f8", 9),  # from its frame to a level one with its yaw
    ("level", "i8"),  # whether that rotation does nothing
    ("has_doppler", "i8"),
    ("compensated", "i8"),
    ("attributes", "i8"),
    ("columns", "i8", len(ATTRIBUTES)),  # where each attribute is among the columns, or -1
    f8="min_range max_range half_angle cos_half_angle dwell_time noise0 noise1 noise2 gain0 gain1 gain2"
    " velocity_variance per_unit_range z yaw_rate position_variance yaw_variance speed_variance",
)

# Positions, headings and velocities are in the tracks' frame. What the sensor did not send is NaN.
DETECTION = record(
    ("row", "i4"),  # in the scan
    ("class_number", "i4"),  # -1 for none
    ("cell", "i4"),  # of the polar maps
    ("open_ends", "i4"),
    ("host", "i4"),  # the nearest view of which it might be a further return, or -1
    ("owner", "i4"),  # the row of the track that took it or that it started, or -1
    ("candidacies", "i4"),  # tracks that have it as a candidate
    ("still", "i4"),  # its Doppler is that of the still world, so that it starts no track
    ("shadowed", "i4"),  # it lies well behind a large object
    ("scored", "i4"),  # its score says something
    ("background", "f8"),  # density of clutter and new objects, per unit of its first two columns
    ("doppler_background", "f8"),  # and per m/s
    ("crowding", "f8"),  # false detections per m^2 here, with about its Doppler
    ("birth", "f8"),  # probability of a new object, if no track accounts for it
    ("claims", "f8"),  # sum of the tracks' messages
    ("explained", "f8"),  # probability that a track accounts for it
    ("accounted", "f8"),  # the same for confirmed tracks alone
    ("host_distance", "f8"),
    ("confidence", "f8"),  # log odds that it is of a real object, as far as it can say itself
    ("penalty", "f8"),  # what is taken off that if it may be a multipath ghost
    ("evidence", "f8"),  # log odds against being passing clutter, from its score
    ("returns", "f8"),  # points that it stands for
    ("doppler", "f8"),  # m/s along the beam, without the sensor's own motion
    ("doppler_variance", "f8"),  # with the error in that motion
    f8="z0 z1 z2 noise0 noise1 noise2 x y range bearing beam_x beam_y delay"
    " score pz length width height heading_x heading_y vx vy motion",
)

EDGE = record(f8="x0 y0 x1 y1", i8="closes")  # `closes` marks a polygon's last edge
