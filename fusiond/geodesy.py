"""Latitude and longitude to a plane and back."""

import math
from typing import Any

from fusiond.messages import MessageError


class LocalPlane:
    """An oblique stereographic projection about the first fix, with x east and y north there.

    It keeps angles, and its scale is off by 2.5 parts in a million at 20 km.
    """

    def __init__(self, lat: float, lon: float) -> None:
        try:
            from pyproj import Proj
        except ImportError:
            raise MessageError("missing_extra", "lat and lon need the `geo` extra of fusiond") from None
        self._projection = Proj(proj="sterea", lat_0=lat, lon_0=lon, ellps="WGS84")

    def to_plane(self, lat: float, lon: float) -> tuple[float, float, float]:
        """x, y, and the angle by which true north there is anticlockwise from the plane's y axis."""
        x, y = self._projection(lon, lat)
        step = -1e-5 if lat > 0.0 else 1e-5  # degrees, towards the equator
        next_x, next_y = self._projection(lon, lat + step)
        return x, y, math.atan2((x - next_x) / step, (next_y - y) / step)

    def to_geographic(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Latitudes and longitudes."""
        lon, lat = self._projection(x, y, inverse=True)
        return lat, lon
