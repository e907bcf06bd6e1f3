"""ROS's messages of returns and boxes as fusiond's. They may come from rosbags or from rclpy."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.files.bags import clouds
from fusiond.files.bags.frames import Transform

LASER_SCAN = "sensor_msgs/msg/LaserScan"
MULTI_ECHO_SCAN = "sensor_msgs/msg/MultiEchoLaserScan"
POINT_CLOUD2 = "sensor_msgs/msg/PointCloud2"
POINT_CLOUD = "sensor_msgs/msg/PointCloud"
RADAR_SCAN = "radar_msgs/msg/RadarScan"
BOXES = "vision_msgs/msg/Detection3DArray"

Columns = dict[str, Any]


class Detections(NamedTuple):
    """What one message holds, in its own frame."""

    points: NDArray[Any]  # one (x, y, z) a row
    columns: Columns  # those that are the same in every frame
    velocities: NDArray[Any] | None = None
    orientations: list[Transform] | None = None  # of boxes

    def moved(self, transform: Transform) -> "Detections":
        points, velocities, orientations = transform.apply(self.points), self.velocities, self.orientations
        if orientations is None:
            points[~clouds.are_returns(self.points)] = np.nan
        turn = transform._replace(x=0.0, y=0.0, z=0.0)
        return Detections(
            points,
            self.columns,
            None if velocities is None else turn.apply(velocities),
            orientations and [turn @ orientation for orientation in orientations],
        )


def scan_columns(scan: Any) -> Columns:
    """A LaserScan's or MultiEchoLaserScan's ranges, with 0 for those that it declares invalid."""
    ranges = scan.ranges
    if len(ranges) and hasattr(ranges[0], "echoes"):
        ranges = [beam.echoes[0] if len(beam.echoes) else 0.0 for beam in ranges]
    ranges = np.array(ranges, float)
    limit = scan.range_max if scan.range_max > scan.range_min else math.inf
    ranges[~((ranges >= scan.range_min) & (ranges < limit))] = 0.0
    return {"ranges": ranges, "phi_start": scan.angle_min, "phi_step": scan.angle_increment}


def point_columns(detections: Detections) -> Columns:
    return {"points": detections.points.astype("<f4", copy=False).tobytes(), "point_step": 12}


def lidar_columns(detections: Detections) -> Columns:
    points, columns, velocities, orientations = detections
    found: Columns = dict(zip(("px", "py", "pz"), points.T, strict=True))
    if velocities is not None:
        found |= {"vx": velocities[:, 0], "vy": velocities[:, 1]}
    if orientations and "length" in columns:
        found["yaw"] = np.array([orientation.angles()[2] for orientation in orientations])
    found |= {key: column for key, column in columns.items() if key not in ("rho_dot", "rcs")}
    return _rows_with_returns(found, detections)


def radar_columns(detections: Detections) -> Columns:
    points, columns, velocities, _ = detections
    x, y, z = points.astype(float).T
    level = np.hypot(x, y)
    found: Columns = {"rho": np.hypot(level, z), "phi": np.arctan2(y, x)}
    if np.any(np.abs(z) > 0):
        found["elevation"] = np.arctan2(z, level)
    if velocities is not None and "rho_dot" not in columns:
        found["rho_dot"] = (points * velocities).sum(1) / found["rho"]
    found |= {key: columns[key] for key in ("rho_dot", "rcs", "score", "class", "label") if key in columns}
    return _rows_with_returns(found, detections)


def _rows_with_returns(columns: Columns, detections: Detections) -> Columns:
    if detections.orientations is not None:  # a box that is not finite is a fault, for the tracker to count
        return columns
    rows = clouds.are_returns(detections.points)
    return {key: column[rows].astype(float) for key, column in columns.items()}


def _from_scan(scan: Any) -> Detections:
    ranges = scan_columns(scan)["ranges"]
    bearings = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    return Detections(clouds.cartesian(ranges, bearings, None), {})


def _from_fields(fields: clouds.Fields) -> Detections:
    doppler = clouds.first_of(fields, *clouds.DOPPLER_NAMES, *clouds.COMPENSATED_DOPPLER_NAMES)
    columns = {"rho_dot": doppler, "rcs": clouds.first_of(fields, "rcs", "rcsdbsm", "radarcrosssection")}
    velocities = None
    if "vx" in fields and "vy" in fields:
        velocities = np.column_stack(
            [fields["vx"], fields["vy"], fields.get("vz", np.zeros(len(fields["vx"])))]
        )
    present = {key: column for key, column in columns.items() if column is not None}
    return Detections(clouds.positions(fields), present, velocities)


def _from_radar_scan(scan: Any) -> Detections:
    rows = [(x.range, x.azimuth, x.elevation, x.doppler_velocity, x.amplitude) for x in scan.returns]
    rho, phi, elevation, doppler, amplitude = np.array(rows, float).reshape(-1, 5).T
    return Detections(clouds.cartesian(rho, phi, elevation), {"rho_dot": doppler, "rcs": amplitude})


def _from_boxes(array: Any) -> Detections:
    boxes = array.detections
    best = [max(box.results, key=lambda result: _hypothesis(result)[1], default=None) for box in boxes]
    poses = [_box_pose(box, result) for box, result in zip(boxes, best, strict=True)]
    sizes = np.array([(box.bbox.size.x, box.bbox.size.y, box.bbox.size.z) for box in boxes], float)
    names, scores = [_hypothesis(x)[0] if x else "" for x in best], [_hypothesis(x)[1] for x in best if x]
    labels = [str(getattr(box, "id", None) or getattr(box, "tracking_id", "")) for box in boxes]
    columns: Columns = {}
    for key, column in zip(("length", "width", "height"), sizes.reshape(-1, 3).T, strict=True):
        if column.any():  # a field that is not filled in is zero
            columns[key] = column
    if any(names):
        columns["class"] = [name or "unknown" for name in names]
    if len(scores) == len(boxes) and any(scores):
        columns["score"] = np.array(scores, float)
    if any(labels):
        columns["label"] = labels
    return Detections(np.array([pose[:3] for pose in poses], float).reshape(-1, 3), columns, None, poses)


def _hypothesis(result: Any) -> tuple[str, float]:
    """Class and score, which vision_msgs moved in Galactic."""
    if hasattr(result, "hypothesis"):
        return result.hypothesis.class_id, result.hypothesis.score
    return str(result.id), result.score


def _box_pose(box: Any, result: Any) -> Transform:
    """Some detectors fill in the box's centre, and some only their hypothesis's pose."""
    pose = Transform.of(box.bbox.center.position, box.bbox.center.orientation)
    if result is None or any(pose[:3]):
        return pose
    return Transform.of(result.pose.pose.position, result.pose.pose.orientation)


READERS: dict[str, Callable[[Any], Detections]] = {
    POINT_CLOUD2: lambda cloud: _from_fields(clouds.cloud2_fields(cloud)),
    LASER_SCAN: _from_scan,
    RADAR_SCAN: _from_radar_scan,
    BOXES: _from_boxes,
    POINT_CLOUD: lambda cloud: _from_fields(clouds.cloud1_fields(cloud)),
    MULTI_ECHO_SCAN: _from_scan,
}
SCANS = (LASER_SCAN, MULTI_ECHO_SCAN)
