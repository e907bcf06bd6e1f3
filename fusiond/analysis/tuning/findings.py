"""What tuning concluded of each setting, and when an estimate may replace what was configured."""

import math
from typing import Any, NamedTuple

from fusiond.analysis.tuning.fitting import Fit, scale_of
from fusiond.analysis.tuning.settings import Key, value_of
from fusiond.config import Config

SIGNIFICANT = 3.0  # standard errors
# Standard errors up to which an estimate is taken even if the configured value might be right too.
_PRECISE = {"x": 0.05, "y": 0.05, "yaw": math.radians(0.1), "time_offset": 0.0025}
_PRECISE_NOISE = 0.2  # relative


class Finding(NamedTuple):
    key: Key
    old: Any
    new: Any  # None where the setting stays as it was
    error: float | None = None  # one standard error
    note: str = ""


def judge(key: Key, original: Config, fitted: Fit) -> Finding:
    old, new, error = value_of(original, key), value_of(fitted.config, key), fitted.errors[key]
    least = scale_of(key).least
    if least is None:
        if key[-1] == "yaw":
            new = old + math.remainder(new - old, math.tau)
            new = new if abs(new) <= math.tau else math.remainder(new, math.tau)
        if error <= _PRECISE[key[-1]] or abs(new - old) > SIGNIFICANT * error:
            return Finding(key, old, _rounded(new, error), error)
        return Finding(key, old, None, note=f"the data fixes it only to ±{error:.2g}")
    if new <= least:
        return Finding(key, old, None, note="too small to measure here")
    if error <= _PRECISE_NOISE or (new > old and math.log(new / old) > SIGNIFICANT * error):
        return Finding(key, old, _rounded(new, new * error), new * error)
    # The likelihood is nearer a parabola in the variance than in its logarithm, and so bounds it from above.
    ceiling = new * math.sqrt(1 + 2 * SIGNIFICANT * error)
    if ceiling < old:
        return Finding(
            key, old, float(f"{new * math.sqrt(1 + 2 * error):.2g}"), note="roughly; it may be less"
        )
    return Finding(key, old, None, note="the data says too little of it")


def _rounded(value: float, error: float) -> float:
    """Without the digits that mean nothing."""
    return round(value, 1 - math.floor(math.log10(max(error, 1e-8) * 2.5))) + 0.0


def measured(key: Key, original: Config, value: float, error: float) -> Finding:
    return Finding(key, value_of(original, key), _rounded(float(value), min(error, value / 4)), error)
