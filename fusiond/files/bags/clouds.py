"""A point cloud's fields as arrays, whatever their layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusiond.messages import MessageError

Fields = dict[str, NDArray[Any]]

DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))  # PointField's
# Radial speed, best name first. Names are compared in lower case and without underscores.
DOPPLER_NAMES = (
    *("doppler", "dopplervelocity", "dopplerspeed", "vdopplermps", "vdoppler"),
    *("rangerate", "rhodot", "radialvelocity", "velocityradial", "radialspeed", "speedradial"),
    *("vrad", "vr", "velocity", "vel", "speed", "v"),
)
COMPENSATED_DOPPLER_NAMES = ("vrcompensated", "vrcomp", "compensatedvelocity", "dopplercompensated")


def cloud2_fields(cloud: Any) -> Fields:
    """A PointCloud2's fields, as views of its bytes where rows have no padding."""
    data, step, width, height = (
        np.frombuffer(cloud.data, np.uint8),
        cloud.point_step,
        cloud.width,
        cloud.height,
    )
    if not width * height:
        return {_plain(field.name): np.empty(0, np.float32) for field in cloud.fields}
    row_step = cloud.row_step if width * step < cloud.row_step <= len(data) // height else width * step
    if not 0 < row_step * height <= len(data):
        detail = f"{width} by {height} points of {step} bytes do not fit the cloud's {len(data)} bytes"
        raise MessageError("malformed", detail)
    order, fields = ">" if cloud.is_bigendian else "<", {}
    for field in cloud.fields:
        if field.datatype in DATATYPES:
            kind = np.dtype(order + DATATYPES[field.datatype])
            if field.offset + kind.itemsize <= step:
                rows = np.ndarray((height, width), kind, data, field.offset, (row_step, step))
                fields[_plain(field.name)] = rows.reshape(-1)
    return fields


def cloud1_fields(cloud: Any) -> Fields:
    """The same of the older PointCloud."""
    fields = {axis: np.array([getattr(point, axis) for point in cloud.points], np.float32) for axis in "xyz"}
    channels = (channel for channel in cloud.channels if len(channel.values) == len(cloud.points))
    return {_plain(channel.name): np.asarray(channel.values) for channel in channels} | fields


def positions(fields: Fields) -> NDArray[np.floating[Any]]:
    """One (x, y, z) a row. They are float32 unless the cloud has more digits."""
    if "x" in fields and "y" in fields:
        wide = fields["x"].dtype.itemsize == 8
        points = np.empty((len(fields["x"]), 3), np.float64 if wide else np.float32)
        for column, axis in enumerate("xyz"):
            points[:, column] = fields.get(axis, 0.0)
        return points
    if "range" in fields and (azimuth := first_of(fields, "azimuth", "azimuthangle")) is not None:
        return cartesian(fields["range"], azimuth, first_of(fields, "elevation", "elevationangle"))
    if not any(map(len, fields.values())):
        return np.empty((0, 3), np.float32)
    raise MessageError("missing_field", f"the cloud has no x and y, only {', '.join(fields)}")


def cartesian(rho: NDArray[Any], phi: NDArray[Any], elevation: NDArray[Any] | None) -> NDArray[np.float64]:
    rho, phi, up = (np.asarray(x, float) for x in (rho, phi, 0.0 if elevation is None else elevation))
    level = rho * np.cos(up)
    return np.column_stack([level * np.cos(phi), level * np.sin(phi), rho * np.sin(up)])


def first_of(fields: Fields, *names: str) -> NDArray[Any] | None:
    return next((fields[name] for name in names if name in fields), None)


def are_returns(points: NDArray[Any]) -> NDArray[np.bool_]:
    """Drivers fill the place of a beam that met nothing with zeros or NaN."""
    size = np.abs(points[:, 0]) + np.abs(points[:, 1]) + np.abs(points[:, 2])
    return np.asarray((size > 0) & (size < np.inf))


def _plain(name: str) -> str:
    return name.lower().replace("_", "")
