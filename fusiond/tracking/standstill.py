"""Whether an object moves: beside each track's filter runs a second one for an object that stands still.

The two interact as in an IMM, except that the track's own filter is never drawn towards the still one.
"""

from fusiond.jit import Record, inline
from fusiond.models.algebra import Matrix, Vector, merge, plane_distance
from fusiond.models.student import plane_falloff

# Chosen on the even KITTI and nuScenes scenes:
STARTS, STOPS = 2.0, 4.0  # in a mean lifetime; the second is for an object whose speed may be zero
WANDER = 0.3  # the least gain: errors of poses and of detectors drift, so that averaging has an end
CREEP_GATE, MOST_CREEP = 3.0, 4.0  # squared deviations of the velocity from zero; the ratio at the most
MOST_CERTAIN = 1e-6


@inline
def at_rest(track: Record) -> float:
    """How likely the filter's velocity is for an object at rest, against a velocity of zero."""
    return plane_falloff(track.vx, track.vy, (track.p22, track.p23, track.p33))


@inline
def creeping(track: Record) -> float:
    """A likelihood ratio for moving, where the filter has a speed that the still position follows."""
    distance = plane_distance(track.vx, track.vy, track.p22, track.p23, track.p33)
    return min(max(distance / CREEP_GATE, 1.0), MOST_CREEP)


@inline
def predict(track: Record, lifetimes: float) -> None:
    """Mixes the two hypotheses, before a step of so many mean lifetimes."""
    starting, stopping = STARTS * lifetimes, STOPS * lifetimes * at_rest(track)
    stays = (1.0 - track.moving) * (1.0 + 0.5 * starting) / (1.0 + 1.5 * starting)
    # The chance that it stops is stops / scale. Divisions that wait for each other are what a step costs.
    scale = 1.0 + 2.0 * stopping
    stops = track.moving * (stopping + MOST_CERTAIN * scale)
    share = stops / (stays * scale + stops)
    dx, dy = track.px - track.still_x, track.py - track.still_y
    spread = track.p00 + track.p11 + (1.0 - share) * (dx * dx + dy * dy)
    track.still_variance += share * (0.5 * spread - track.still_variance)
    track.still_x, track.still_y = track.still_x + share * dx, track.still_y + share * dy
    track.moving = 1.0 - stays - stops / scale


@inline
def weigh(track: Record, ratio: float, weight: float) -> None:
    """Takes a likelihood ratio for moving, from a detection that is its own with probability `weight`."""
    moving = track.moving * ratio
    track.moving += weight * (moving / (moving + 1.0 - track.moving) - track.moving)
    track.moving = min(max(track.moving, MOST_CERTAIN), 1.0 - MOST_CERTAIN)


@inline
def update(track: Record, x: float, y: float, variance: float, weight: float) -> None:
    """Takes a measured position, whose error has this variance on each axis."""
    track.still_variance += WANDER * WANDER * min(variance, 10.0 * track.precision)
    gain = weight * track.still_variance / (track.still_variance + variance)
    track.still_x, track.still_y = (
        track.still_x + gain * (x - track.still_x),
        track.still_y + gain * (y - track.still_y),
    )
    track.still_variance *= 1.0 - gain


@inline
def blend(track: Record, x: Vector, P: Matrix, moving: float) -> tuple[Vector, Matrix]:
    """The mixture of the filter's estimate and the still one."""
    variance, creep = track.still_variance, WANDER * WANDER * 0.5 * (P[2][2] + P[3][3])
    still = (
        (variance, 0.0, 0.0, 0.0),
        (0.0, variance, 0.0, 0.0),
        (0.0, 0.0, creep, 0.0),
        (0.0, 0.0, 0.0, creep),
    )
    return merge(x, P, (track.still_x, track.still_y, 0.0, 0.0), still, 1.0 - moving)
