"""What tuning concluded of each setting, and when an estimate may replace what was configured."""

import math
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from fusiond.analysis.tuning.fitting import Fit, scale_of
from fusiond.analysis.tuning.settings import Key, placement_keys, replaced, value_of
from fusiond.config import Config
from fusiond.config.sensors import Detector

CONVENTIONS = {
    "phi_unit": "bearings are in the other unit",
    "mirrored": "left and right are swapped",
    "rho_dot_reversed": "the Doppler sign is reversed",
    "rho_dot_compensated": "whether the platform's motion is taken out of Doppler",
    "rho_dot_limit": "Doppler folds at this speed",
}
SIGNIFICANT = 3.0  # standard errors
# Standard errors up to which an estimate is taken even if the configured value might be right too.
_PRECISE = {"x": 0.05, "y": 0.05, "yaw": math.radians(0.1), "time_offset": 0.0025}
_PRECISE_NOISE = 0.2  # relative


class Finding(NamedTuple):
    key: Key
    old: Any
    new: Any  # None where the data does not determine it
    error: float | None = None  # one standard error
    note: str = ""
    kept: bool = True  # False where it was estimated, but stays as it was

    @property
    def is_change(self) -> bool:
        return self.kept and self.new is not None

    def rejected(self, why: str = "it did not help when it was tried") -> "Finding":
        return self._replace(kept=False, note=why)


def applied(findings: Iterable[Finding], config: Config) -> Config:
    for finding in findings:
        if finding.is_change:
            config = replaced(config, finding.key, finding.new)
    return config


def differences(name: str, old: Detector, new: Detector, note: str = "roughly") -> list[Finding]:
    """Of conventions, and of a mount and a clock that are known without standard errors."""
    findings = []
    for key, why in CONVENTIONS.items():
        if (given := getattr(old, key, None)) != (found := getattr(new, key, None)):
            findings.append(Finding(("sensors", name, key), given, found, note=why))
    for path in placement_keys(name):
        was, now = map(attrgetter(".".join(path[2:])), (old, new))
        if was != now:
            findings.append(Finding(path, was, round(now, 3), note=note))
    return findings


def judge(key: Key, original: Config, fitted: Fit) -> Finding:
    old, new, error = value_of(original, key), value_of(fitted.config, key), fitted.errors[key]
    least = scale_of(key).least
    if least is None:
        if key[-1] == "yaw":
            new = old + math.remainder(new - old, math.tau)
            new = new if abs(new) <= math.tau else math.remainder(new, math.tau)
        if error <= _PRECISE[key[-1]] or abs(new - old) > SIGNIFICANT * error:
            return Finding(key, old, rounded(new, error), error)
        return Finding(key, old, None, note=f"the data fixes it only to ±{error:.2g}")
    if new <= least:
        return Finding(key, old, None, note="too small to measure here")
    if error <= _PRECISE_NOISE or (new > old and math.log(new / old) > SIGNIFICANT * error):
        return Finding(key, old, rounded(new, new * error), new * error)
    # The likelihood is nearer a parabola in the variance than in its logarithm, and so bounds it from above.
    ceiling = new * math.sqrt(1 + 2 * SIGNIFICANT * error)
    if ceiling < old:
        return Finding(
            key, old, float(f"{new * math.sqrt(1 + 2 * error):.2g}"), note="roughly; it may be less"
        )
    return Finding(key, old, None, note="the data says too little of it")


def rounded(value: float, error: float) -> float:
    """Without the digits that mean nothing."""
    return round(float(value), 1 - math.floor(math.log10(max(error, 1e-8) * 2.5))) + 0.0


def measured(key: Key, original: Config, value: float, error: float) -> Finding:
    return Finding(key, value_of(original, key), rounded(float(value), min(error, value / 4)), error)
