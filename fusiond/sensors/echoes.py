"""A radar's pulse may bounce between a large object and the platform, which repeats it at multiples of its range."""

import math

from fusiond.jit import Record, Table, kernel
from fusiond.models import box, grid

MOST_BOUNCES = 6
# Chosen on the even ferry scenes:
LEAST_ANGLE = 0.08  # rad that an object must span; the echo of a smaller one is too faint
BEARING_GATE, RANGE_GATE = 2.5, 1.0  # deviations
SIZE_GATE = 0.5  # of its reach
CONFIDENCE = -5.0  # log odds that a detection where an echo would be is of an object


@kernel
def mark(
    sensor: Record, track: Record, view: Record, detections: Table, index: Record, cells: grid.Grid
) -> None:
    """Marks the detections that lie where this track's echoes would. `index` holds ranges and bearings."""
    reach = box.reach(track)[0]
    if reach < LEAST_ANGLE * view.range or reach > view.range:
        return
    slack = RANGE_GATE * math.sqrt(sensor.noise0) + SIZE_GATE * reach
    angle = BEARING_GATE * math.sqrt(sensor.noise1) + SIZE_GATE * reach / view.range
    middle, half = 0.5 * (2 + MOST_BOUNCES), 0.5 * (MOST_BOUNCES - 2)
    for n in range(
        grid.gather(index, cells, middle * view.range, view.z1, half * view.range + middle * slack, angle)
    ):
        detection = detections[index.found[n]]
        bounces = math.floor(detection.range / view.range + 0.5)
        there = bounces > 1 and abs(detection.range - bounces * view.range) < bounces * slack
        rate_gate = 9.0 * bounces * bounces * (view.s22 + sensor.noise2)
        if there and not (sensor.has_doppler and (detection.z2 - bounces * view.z2) ** 2 > rate_gate):
            detection.echo, detection.confidence = 1, CONFIDENCE
