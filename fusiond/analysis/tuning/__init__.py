"""Fits a configuration to the first two thirds of a recording, and keeps what helps on the last third."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from fusiond.analysis.diagnosis.poses import pose_blunder
from fusiond.analysis.tuning.blunders import cure_doppler, cure_overlay, fit_yaw, segmented
from fusiond.analysis.tuning.checking import FITTED, Checker, Truth
from fusiond.analysis.tuning.estimation import Estimates, estimate
from fusiond.analysis.tuning.findings import Finding, applied
from fusiond.analysis.tuning.ground import fit_ground
from fusiond.analysis.tuning.sample import Sample
from fusiond.analysis.tuning.search import best_of, choices
from fusiond.analysis.tuning.settings import Key, value_of
from fusiond.analysis.tuning.survey import MIN_HITS
from fusiond.config import Config, load_config
from fusiond.config.sensors import CustomSensor, Lidar
from fusiond.files.errors import InputError

MAX_LATENESS = 10.0  # s; more is a file's order and not a sensor's delay
STAGES = 5


class Tuning(NamedTuple):
    config: Config
    findings: list[Finding]
    reference: str | None  # the sensor that the others' mounts and clocks are relative to
    detections: int  # of tracked objects, that the fit rests on


class _Findings:
    """The latest word on each setting."""

    def __init__(self, original: Config) -> None:
        self._original = original
        self._latest: dict[Key, Finding] = {}

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            earlier = self._latest.get(finding.key)
            if finding.is_change or not (earlier and earlier.is_change):
                old = value_of(self._original, finding.key) if finding.old is not None else None
                self._latest[finding.key] = finding._replace(old=old)

    @property
    def all(self) -> list[Finding]:
        return list(self._latest.values())

    @property
    def config(self) -> Config:
        return applied(self.all, self._original)


def tune(
    sample: Sample,
    truth: Truth | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Tuning:
    """Raises InputError if there is too little to tune on, or a mistake that no setting cures."""
    if blunder := pose_blunder(sample.platform.poses):
        raise InputError(f"{sample.config.pose_source}: {blunder.advice}")
    found, detectors = _Findings(sample.config), sample.config.detectors
    raw = [name for name, sensor in detectors.items() if sensor.reports == "points" and sample.taken[name]]
    for name in raw:
        if isinstance(detectors[name], Lidar):
            found.add(fit_ground(sample.part(0, FITTED), sample.part(FITTED, 1), name))
    sample = segmented(sample, found.config)
    fit, check = sample.part(0, FITTED), sample.part(FITTED, 1)
    progress(1, STAGES)
    _cure_blunders(found, fit, check)
    progress(2, STAGES)
    estimates = _estimated(found, fit, check)
    if not estimates and not raw:
        raise InputError(f"too little to tune on: no sensor followed objects for {MIN_HITS} detections")
    progress(3, STAGES)
    _keep_what_helps(found, sample, fit, estimates, truth)
    progress(4, STAGES)
    found.add(_lateness(sample, found.config))
    found.add(_unfitted(found, sample))
    config = load_config(found.config.model_dump(exclude_none=True))
    return Tuning(
        config,
        found.all,
        estimates.reference if estimates else None,
        estimates.detections if estimates else 0,
    )


def _cure_blunders(found: _Findings, fit: Sample, check: Sample) -> None:
    for name, stream in fit.streams.items():
        if stream.has_range_rate:
            found.add(cure_doppler(fit, check, found.config, name))
    for name, stream in fit.streams.items():
        found.add(cure_overlay(fit, check, found.config, name))
        if stream.has_range_rate and fit.config.detectors[name].reports == "points":
            found.add([fit_yaw(fit, check, found.config, name)])


def _estimated(found: _Findings, fit: Sample, check: Sample) -> Estimates | None:
    objects = {
        name: it for name, it in fit.streams.items() if fit.config.detectors[name].reports == "objects"
    }
    estimates = estimate(fit.only(objects)._replace(config=found.config))
    # Whether Doppler is compensated may show only once the radar is roughly in its place.
    placed = applied(estimates.findings, found.config) if estimates else found.config
    radars = [name for name, stream in objects.items() if stream.has_range_rate]
    late = [
        it
        for name in radars
        for it in cure_doppler(fit, check, placed, name)
        if it.key[2].startswith("rho_dot")
    ]
    if late:
        found.add(late)
        estimates = estimate(fit.only(objects)._replace(config=found.config))
    return estimates


def _keep_what_helps(
    found: _Findings, sample: Sample, fit: Sample, estimates: Estimates | None, truth: Truth | None
) -> None:
    proposals = estimates.findings if estimates else []
    found.add(finding for finding in proposals if not finding.is_change)
    groups = _grouped([finding for finding in proposals if finding.is_change])
    if not (groups or truth):
        return
    fitted = applied(proposals, found.config)
    begin, start = fit.span(fitted)
    if truth and not any(begin <= frame.t <= start for frame in truth.frames):
        raise InputError(
            f"the truth has no frame between {begin:.3f} and {start:.3f}, the times that are fitted"
        )
    checker = Checker(sample, fitted, truth)
    losses = checker.losses(found.config)

    def is_kept(group: list[Finding]) -> bool:
        nonlocal losses
        new = checker.losses(applied(group, found.config))
        if helps := checker.helps(losses, new, group):
            losses = new
        found.add(group if helps else [finding.rejected() for finding in group])
        return helps

    if not truth:  # nothing else can tell a field of view that is too wide from another sensor's ghosts
        found.add(finding.rejected("only truth can bear it out") for finding in groups.pop("view", ()))
    left = [group for group in groups.values() if not is_kept(group)]
    if len(left) < len(groups):  # one change may have hidden the gain of another
        for group in left:
            is_kept(group)
    for key, values in choices(fit, found.config) if truth else ():
        if truth and (finding := best_of(fit, truth, (begin, start), found.config, key, values)):
            is_kept([finding])


def _grouped(changes: list[Finding]) -> dict[str, list[Finding]]:
    """Settings that were fitted together are tried together."""
    kinds = {"std": "noise", "accel_density": "noise", "accel_std": "noise", "fov": "view"}
    kinds |= {"detection_probability": "rates", "clutter_per_scan": "rates", "neutral_score": "score"}
    groups: dict[str, list[Finding]] = {}
    for change in sorted(changes, key=lambda change: change.key[:3][-1] in kinds):
        groups.setdefault(kinds.get(change.key[:3][-1]) or f"place of {change.key[1]}", []).append(change)
    return groups


def _lateness(sample: Sample, config: Config) -> list[Finding]:
    """A clock offset makes a sensor's messages late, and the engine would refuse them all."""
    key, old, lateness = ("tracker", "max_lateness"), config.tracker.max_lateness, sample.lateness(config)
    if lateness <= old:
        return []
    if lateness > MAX_LATENESS:
        return [
            Finding(key, old, None, note=f"messages come up to {lateness:.0f} s late; sort the file by t")
        ]
    return [Finding(key, old, float(f"{1.3 * lateness:.2g}"), note=f"messages come {lateness:.2g} s late")]


def _unfitted(found: _Findings, sample: Sample) -> Iterable[Finding]:
    mentioned = {finding.key[1] for finding in found.all if finding.key[0] == "sensors"}
    for name, sensor in sample.config.detectors.items():
        if name not in mentioned:
            why = (
                "its returns show nothing to fit"
                if sensor.reports == "points" and sample.taken[name]
                else "it followed no object"
            )
            yield Finding(
                ("sensors", name),
                None,
                None,
                note="its model is your own" if isinstance(sensor, CustomSensor) else why,
            )
