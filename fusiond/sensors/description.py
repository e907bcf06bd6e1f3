"""Fills in a SENSOR record from the configuration."""

import math

import numpy as np

from fusiond.config.sensors import CustomSensor, Detector, Lidar, Radar
from fusiond.jit import Record
from fusiond.models.frames import rotation
from fusiond.models.measurement import describe_model
from fusiond.models.records import assign
from fusiond.sensors import lidar, radar
from fusiond.sensors.records import OBJECTS, OUTLINES, RETURNS, RINGS, SECTORS

MAX_DETECTION_PROBABILITY = 0.999  # certainty would make one miss a contradiction
FIRST_RING = 8.0  # deviations of range to the first ring's edge; each further ring doubles the area
PRIOR_LOOKS = 20.0  # sweeps of evidence that `clutter_per_scan` is worth

Edge = tuple[float, ...]


def describe_sensor(row: Record, slot: int, name: str, detector: Detector, edges: list[Edge]) -> None:
    """Also appends the sensor's polygons to `edges`."""
    describe_model(row, detector, name)
    _describe_view(row, detector, edges)
    deviations, mount, spin = [*detector.columns.values(), 1.0, 1.0], detector.mount, detector.rotation
    kind = lidar if isinstance(detector, Lidar) else radar
    probability = min(detector.detection_probability, MAX_DETECTION_PROBABILITY)
    assign(
        row,
        slot=slot,
        reports=OBJECTS if detector.reports == "objects" else OUTLINES if kind is lidar else RETURNS,
        starts_tracks=detector.starts_tracks,
        resolves=kind is lidar,
        scatters=isinstance(detector, Radar) and detector.reports == "points",
        has_multipath=isinstance(detector, Radar),
        prior_confidence=kind.PRIOR_CONFIDENCE,
        blind_share=kind.BLIND_SHARE,
        detection_odds=math.log(probability / (1.0 - probability)),
        neutral_score=math.nan if detector.neutral_score is None else detector.neutral_score,
        dwell_time=detector.dwell_time,
        sweep_per_radian=spin.period / math.tau * (-1 if spin.clockwise else 1) if spin else 0.0,
        end_bearing=spin.end if spin else 0.0,
        mount_position=(mount.x, mount.y, mount.z),
        mount_rotation=np.ravel(rotation(mount.roll, mount.pitch, mount.yaw)),
        mount_level=mount.roll == mount.pitch == 0.0,
        **{f"noise{n}": deviations[n] ** 2 for n in range(3)},
        **{f"gain{n}": gain for n, gain in enumerate(detector.gains)},
    )
    if isinstance(detector, Lidar):
        row["velocity_variance"] = detector.velocity_std**2
    elif isinstance(detector, Radar):
        assign(
            row, fold=2.0 * (detector.rho_dot_limit or 0.0), declared_compensated=detector.rho_dot_compensated
        )
    elif isinstance(detector, CustomSensor):
        row["span"] = detector.span


def _describe_view(row: Record, detector: Detector, edges: list[Edge]) -> None:
    fov, max_range = detector.fov, detector.fov.max_range or math.inf
    half_angle, unit = min(fov.half_angle, math.pi), FIRST_RING * next(iter(detector.columns.values()))
    squared_edges = np.r_[0.0, unit**2 * 2.0 ** np.arange(RINGS)]
    in_view = half_angle * np.diff(squared_edges.clip(fov.min_range**2, max_range**2))
    marks = [len(edges)]
    for polygons in (detector.exclude, detector.include):
        for polygon in polygons:
            edges += [(*polygon[n - 1], *corner, n == len(polygon) - 1) for n, corner in enumerate(polygon)]
        marks.append(len(edges))
    assign(
        row,
        **dict(zip(("first_edge", "first_included", "last_edge"), marks, strict=True)),
        min_range=fov.min_range,
        max_range=max_range,
        half_angle=half_angle,
        cos_half_angle=math.cos(half_angle) if half_angle < math.pi else -2.0,
        per_unit_range=1.0 / unit,
        # Noise carries some detections past the edges of the view.
        ring_areas=np.maximum(in_view, half_angle * np.diff(squared_edges) / 20),
        sectors_in_view=max(SECTORS * half_angle / math.pi, 1.0),
    )
    if detector.clutter_per_scan is not None and (fov.max_range or isinstance(detector, CustomSensor)):
        shares = in_view / in_view.sum() if fov.max_range else np.eye(RINGS)[0]
        assign(row, prior_looks=PRIOR_LOOKS, prior_clutter=PRIOR_LOOKS * detector.clutter_per_scan * shares)
