"""Flat scenes of walls, boxes and posts, cast exactly, and ways to feed a segmenter."""

import numpy as np

from fusiond.config.sensors import Lidar
from fusiond.detection import Segmenter
from fusiond.models.frames import rotation

NO_TRACKS = np.zeros((0, 8))
BEARINGS = np.radians(np.arange(-180, 180, 0.25))


def segmenter(**settings):
    return Segmenter(Lidar.model_validate({"reports": "points"} | settings))


def placement(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    return np.column_stack([np.reshape(rotation(roll, pitch, yaw), (3, 3)), [x, y, z]])


def polygon(*corners):
    """Edges as pairs of x + iy."""
    return list(zip(corners, np.roll(corners, 1), strict=True))


def box(centre, length, width, yaw=0.0):
    corners = np.array([1, 1, -1, -1]) * length / 2 + 1j * np.array([1, -1, -1, 1]) * width / 2
    return polygon(*(centre + corners * np.exp(1j * yaw)))


def post(centre, radius):
    return polygon(*(centre + radius * np.exp(2j * np.pi * np.arange(10) / 10)))


def cast(edges, origin=0j, yaw=0.0, bearings=BEARINGS, noise=0.01, seed=0):
    """The range along each bearing, or 0."""
    start, end = np.array(edges, complex).T - origin
    rays, along = np.exp(1j * (bearings + yaw))[:, None], end - start
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = (start.conj() * along).imag / (rays.conj() * along).imag
        share = (start.conj() * rays).imag / (rays.conj() * along).imag
    ranges = np.where((distance > 0) & (share >= 0) & (share <= 1), distance, np.inf).min(1)
    return np.where(ranges < np.inf, ranges + np.random.default_rng(seed).normal(0, noise, len(ranges)), 0.0)


def look(finder, edges, t=0.0, origin=0j, yaw=0.0, tracks=NO_TRACKS, bearings=BEARINGS):
    """One scan's segments, with `at`, their centres in the world as x + iy."""
    ranges = cast(edges, origin, yaw, bearings, seed=round(abs(t) * 100))
    found = finder.scan(ranges, bearings, t, placement(origin.real, origin.imag, yaw=yaw), tracks)
    return found | {"at": origin + (found["px"] + 1j * found["py"]) * np.exp(1j * yaw)}


def driving(**settings):
    """A segmenter whose platform has moved, and so has no background."""
    finder = segmenter(**settings)
    finder.scan(np.zeros(0), np.zeros(0), -9.0, placement(yaw=1.0), NO_TRACKS)
    return finder


def near(found, place, radius):
    """The segments whose centres lie within `radius` of a place."""
    return {name: column[abs(found["at"] - place) < radius] for name, column in found.items()}


def track(centre, length, width, velocity, yaw=0.0):
    return [centre.real, centre.imag, length, width, yaw, velocity.real, velocity.imag, float(velocity != 0)]
