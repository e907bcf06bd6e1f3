"""A lidar's height and tilt, from the plane of the ground in its clouds."""

import math

import numpy as np

from fusiond.analysis.placement import Floats
from fusiond.analysis.tuning.findings import SIGNIFICANT, Finding, rounded
from fusiond.analysis.tuning.sample import Sample
from fusiond.config.sensors import Detector
from fusiond.intake.clouds import LaserScan, read_returns
from fusiond.models.frames import rotation

SWEEPS = 12  # that are looked at
POINTS = 3000  # of each
REACH = 25.0  # m, within which a road is nearly a plane
TRIALS = 200  # planes through three returns
THICKNESS = 0.06  # m: half that of the ground, with its camber and the lidar's noise
LEAST_SHARE = 0.15  # of the returns, that lie on the ground
STEEPEST = math.radians(50)  # from the configured level; anything steeper is a wall
LEAST_TILT = math.radians(0.5)  # roads slope by more, to drain
LEAST_HEIGHT = 0.5  # m by which a configured height must be off: the platform's origin may be at its axle


def fit_ground(fit: Sample, check: Sample, name: str) -> list[Finding]:
    """Nothing for a sensor that sends no clouds, or sees no ground."""
    sensor = fit.config.detectors[name]
    found, later = _planes(fit, name), _planes(check, name)
    if min(len(found), len(later)) < 3:
        return []
    values, checked = np.median(found, axis=0), np.median(later, axis=0)
    errors = np.maximum(1.5 * np.median(abs(found - values), axis=0) / math.sqrt(len(found)), 1e-4)
    findings, lifted = (
        [],
        any(getattr(entry.checked, "z", 0) for entry in fit.taken.get(fit.config.pose_source or "", ())),
    )
    for key, value, error, again in zip(("z", "roll", "pitch"), values, errors, checked, strict=True):
        old = getattr(sensor.mount, key)
        finding = Finding(("sensors", name, "mount", key), old, rounded(value, error), float(error))
        least = LEAST_TILT if key != "z" else LEAST_HEIGHT if old else 0.0
        if abs(value - old) < max(least, SIGNIFICANT * error):
            finding = finding.rejected("it agrees with what is configured")
        elif key == "z" and lifted:
            finding = finding.rejected("its height over the ground; the poses' z may not be the ground's")
        elif abs(again - value) > abs(again - old) / 2:
            finding = finding.rejected()
        findings.append(finding)
    return findings


def _planes(sample: Sample, name: str) -> Floats:
    """Height, roll and pitch for each of a few sweeps in which there is ground."""
    taken, sensor, planes = sample.taken[name], sample.config.detectors[name], []
    for entry in taken[:: len(taken) // SWEEPS + 1]:
        if not isinstance(returns := read_returns(entry.message), LaserScan):
            planes.append(_ground_in(returns[:, :3].astype(float) * sensor.gains, sensor))
    return np.array([plane for plane in planes if plane]).reshape(-1, 3)


def _ground_in(points: Floats, sensor: Detector) -> tuple[float, float, float] | None:
    """RANSAC, for the plane with the most returns on it and few beneath."""
    random, distance = np.random.default_rng(0), np.linalg.norm(points, axis=1)
    points = points[(distance > max(sensor.fov.min_range, 0.1)) & (distance < REACH)]
    if len(points) < 100:
        return None
    points = points[random.integers(len(points), size=POINTS)]
    a, b, c = points[random.integers(POINTS, size=(3, TRIALS))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    heights = -(normals * a).sum(axis=1)
    normals, heights = normals * np.sign(heights)[:, None], abs(heights)  # the sensor is above the ground
    level = normals @ rotation(sensor.mount.roll, sensor.mount.pitch, 0.0)[2] > math.cos(STEEPEST)
    above = normals @ points.T + heights[:, None]
    votes = (
        ((abs(above) < THICKNESS).sum(axis=1) - (above < -5 * THICKNESS).sum(axis=1))
        * level
        * (heights > THICKNESS)
    )
    best = int(np.argmax(votes))
    if votes[best] < LEAST_SHARE * POINTS:
        return None
    up, height = normals[best], heights[best]
    for _ in range(3):
        ground = points[abs(points @ up + height) < 2 * THICKNESS]
        normal = np.linalg.eigh(np.cov(ground.T))[1][:, 0]
        up = normal * np.sign(normal @ up)
        height = -ground.mean(axis=0) @ up
    # `up` is the last row of Ry(pitch) Rx(roll).
    roll = sensor.mount.roll + math.remainder(math.atan2(up[1], up[2]) - sensor.mount.roll, math.tau)
    return float(height), roll, -math.asin(up[0])
