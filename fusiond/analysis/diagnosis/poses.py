"""Poses that are sent in the wrong units."""

import math

import numpy as np

from fusiond.analysis.diagnosis.blunders import LATITUDE, YAW_UNIT, Blunder
from fusiond.analysis.placement import Floats, Points

DEGREE = 111_195.0  # m along a meridian
STEP = 0.5  # s over which the course is measured
LEAST_STEPS = 4
MOVING, FASTEST = 0.5, 150.0  # m/s
FOLLOWS = 0.9  # mean cosine between course and heading, at which the platform goes where it points
TURN = 0.2  # rad, over which a course that follows the heading is no coincidence


def pose_blunder(poses: Floats) -> Blunder | None:
    """Takes a `pose_table` in order of time."""
    poses = poses[np.unique(poses[:, 0] // STEP, return_index=True)[1]]
    if len(poses) <= LEAST_STEPS:
        return None
    t, x, y, yaw, vx, vy, _ = poses.T
    velocity = np.diff(x + 1j * y) / np.diff(t)
    if _is_geographic(x, y, velocity, yaw, np.hypot(vx, vy)):
        advice = (
            "its x and y are degrees of latitude and longitude; send them as lat and lon, with heading_deg"
        )
        return Blunder(LATITUDE, advice, DEGREE)
    if abs(yaw).max() > 7.0 and _following(velocity, yaw) < 0.7:
        turned = np.radians(yaw)  # as a compass has it, or anticlockwise from x
        if max(_following(velocity, turned), _following(velocity, math.pi / 2 - turned)) > FOLLOWS:
            return Blunder(
                YAW_UNIT, "its yaw is in degrees; send radians, anticlockwise from x", math.pi / 180
            )
    return None


def _following(velocity: Points, yaw: Floats) -> float:
    """The mean cosine between course and heading while the platform moves, or 0 if it hardly does."""
    moving = (abs(velocity) > MOVING) & (abs(velocity) < FASTEST)
    if moving.sum() < LEAST_STEPS:
        return 0.0
    heading = np.exp(1j * yaw[1:]) + np.exp(1j * yaw[:-1])
    return float(np.cos(np.angle(velocity * heading.conj()))[moving].mean())


def _is_geographic(x: Floats, y: Floats, velocity: Points, yaw: Floats, stated_speed: Floats) -> bool:
    """A platform that creeps by millimetres looks the same, so the motion must make sense only as degrees."""
    if max(abs(x).max(), abs(y).max()) > 360 or abs(velocity).max() * DEGREE > 4 * FASTEST:
        return False
    fast = stated_speed[1:] > MOVING
    if fast.sum() >= LEAST_STEPS and np.median(abs(velocity[fast])) * DEGREE > MOVING / 4:
        return True
    x_north = DEGREE * (velocity.imag * math.cos(math.radians(x[0])) + 1j * velocity.real)
    x_east = DEGREE * (velocity.real * math.cos(math.radians(y[0])) + 1j * velocity.imag)
    headings = yaw, math.pi / 2 - yaw, np.radians(yaw), np.radians(90 - yaw)
    creeps_ahead = _following(DEGREE * velocity, yaw) > FOLLOWS
    turns = np.ptp(np.unwrap(yaw)) > TURN
    follows = any(
        _following(course, heading) > FOLLOWS for course in (x_north, x_east) for heading in headings
    )
    return bool(follows and (turns or not creeps_ahead))
