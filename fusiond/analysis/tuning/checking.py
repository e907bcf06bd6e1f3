"""Tries changes on the part of a recording that they were not fitted to.

Without truth, the judge is how well the published tracks foretell each sensor's next detections.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusiond.analysis.placement import Floats, in_view, local_points
from fusiond.analysis.scoring import Scorer, by_time, in_batches
from fusiond.analysis.tuning.findings import Finding
from fusiond.analysis.tuning.sample import Sample
from fusiond.analysis.tuning.trajectories import Trajectories
from fusiond.config import Config
from fusiond.config.sensors import CustomSensor, Detector, Radar
from fusiond.files.truth import Rules, TruthFrame
from fusiond.messages import TrackFrame

FITTED = 2 / 3  # of a recording's time
BLOCKS = 24  # stretches of it, whose differences give the standard error of a comparison
HELD_OUT = slice(round(FITTED * BLOCKS), None)
SIGNIFICANT = 2.0  # standard errors
HARMLESS, CLEAR = 0.5, 1.0  # standard errors by which the stand-in for errors may rise, or has to fall
WIDER = 1.5  # times the configured noise, from which the tracker is plainly too sure of a sensor
MORE_TRACKS = 1.03  # times as many, that a change may publish without truth
REACH = 2.5  # deviations at which a detection counts as half foretold
CLUTTER = 0.02  # density of detections that no track foretells, beside that at the centre of the reach
TAIL = 4.0  # degrees of freedom of a prediction's error
UNSEEN = 1.0  # s, or two scans, for which a track may go without a detection before it counts as false
BIRTH_COST = 3.0  # detections' worth for each new id, so that broken tracks are no gain


class Truth(NamedTuple):
    frames: Sequence[TruthFrame]
    rules: Rules

    def losses(self, pictures: Sequence[TrackFrame], start: float, end: float) -> tuple[Floats, Floats]:
        """CLEAR MOT's errors, and matched tracks' distances in cut-offs, for each block between two times."""
        scorer, frames = Scorer(self.rules), [frame for frame in self.frames if start <= frame.t <= end]
        if not frames:
            return np.zeros(BLOCKS), np.zeros(BLOCKS)
        pairs = by_time(frames, [*pictures, pictures[-1]._replace(t=max(pictures[-1].t, end + 1))])
        for truths, batch in in_batches(pairs):
            scorer.add(truths, batch)
        t, distances = np.array(scorer.times), np.array(scorer.parts[::3]) / self.rules.cutoff
        return _by_block(t, np.array(scorer.errors), start, end), _by_block(t, distances, start, end)


class Losses(NamedTuple):
    """Each for every block. Less is better."""

    errors: Floats  # against truth; without it, detections not foretold and tracks not borne out
    surprise: Floats  # negative log-likelihood of the detections under the tracks and the configured noise
    distances: Floats  # from the truth, if there is one
    tracks: Floats  # published, summed over the pictures


class Checker:
    """`fitted` has every change that is proposed."""

    def __init__(self, sample: Sample, fitted: Config, truth: Truth | None) -> None:
        self._sample, self._span, self._truth = sample, sample.span(fitted), truth
        self._fitted = fitted
        self._reaches = {}  # squared; the same for every configuration that is tried
        for name, stream in sample.streams.items():
            if sample.config.detectors[name].reports == "objects":
                given, found = (
                    sum(_variances(stream.z, c.detectors[name])) / 2 for c in (sample.config, fitted)
                )
                self._reaches[name] = REACH**2 * np.sqrt(given * found)

    def losses(self, config: Config) -> Losses:
        pictures = list(self._sample.pictures(config))
        paths, distances = Trajectories(pictures, published=True), np.zeros(BLOCKS)
        errors, surprise = self._foretold(paths, config)
        if self._truth:
            errors, distances = self._truth.losses(pictures, *self._span)
        return Losses(errors, surprise, distances, _by_block(paths.t, np.ones(len(paths)), *self._span))

    def helps(self, old: Losses, new: Losses, change: Sequence[Finding]) -> bool:
        """Whether the held-out part is clearly better, and errors are no more there or overall."""
        errors, surprise, distances, _ = (a - b for a, b in zip(old, new, strict=True))  # gains
        best = max(_deviations(gain[HELD_OUT]) for gain in (surprise, errors + distances))
        if self._truth:
            return bool(errors.sum() >= 0 and errors[HELD_OUT].sum() >= (0 if best > SIGNIFICANT else 1))
        if _deviations(errors[HELD_OUT]) < -HARMLESS:
            return False
        if any(it.key[2:3] == ("std",) and it.new > WIDER * it.old for it in change):
            # The tracker learns wider noise by itself, so most of this gain comes before the held-out part.
            return max(best, _deviations(surprise)) > SIGNIFICANT and _deviations(errors) > -HARMLESS
        if best <= SIGNIFICANT:
            return False
        # The errors are a stand-in, to which a track on a recurring false detection is a gain.
        is_geometry = any(
            it.key[2:3] in (("mount",), ("time_offset",), ("mirrored",), ("phi_unit",)) for it in change
        )
        return _deviations(errors) > CLEAR and bool(
            is_geometry or new.tracks.sum() <= MORE_TRACKS * old.tracks.sum()
        )

    def _foretold(self, paths: Trajectories, config: Config) -> tuple[Floats, Floats]:
        errors, surprise, seen, unseen = np.zeros(BLOCKS), np.zeros(BLOCKS), {}, UNSEEN
        for name, reach in self._reaches.items():
            stream, sensor = self._sample.streams[name], config.detectors[name]
            t, sent = stream.t + sensor.time_offset, stream.sent + sensor.time_offset
            placed = self._sample.platform.at(t).carrying(sensor)
            sight = placed.heading * local_points(stream.z, sensor)
            rows, position, found = paths.foretelling(sent, t, placed.position + sight)
            frame = placed.heading if not isinstance(sensor, Radar) else np.exp(1j * np.angle(sight))
            miss = np.where(found, (placed.position + sight - position) / frame, 1e9)
            along, across = (paths.variance_at(rows, t) + it for it in _variances(stream.z, sensor))
            distance = miss.real**2 / along + miss.imag**2 / across
            density = (1 + distance / TAIL) ** (-TAIL / 2 - 1) / np.sqrt(along * across)
            # A detector's own doubt of a detection makes missing it no error.
            neutral = self._fitted.detectors[name].neutral_score
            counted = ~(stream.score < (-math.inf if neutral is None else neutral))
            errors += _by_block(t, counted * abs(miss) ** 2 / (abs(miss) ** 2 + reach), *self._span)
            surprise += _by_block(t, counted * -np.log(CLUTTER + density * reach), *self._span)
            hit = counted & (abs(miss) ** 2 < 4 * reach)
            seen[name] = paths.track[rows[hit]], t[hit]
            unseen = max(unseen, 2 * stream.detections(sensor).period)
        if seen and len(paths):
            tracks, t = map(np.concatenate, zip(*seen.values(), strict=True))
            errors += self._track_errors(paths, tracks, t, unseen)
            for name, sensor in config.detectors.items():
                if (
                    sensor.reports == "objects"
                    and not isinstance(sensor, CustomSensor)
                    and self._sample.taken[name]
                ):
                    errors += self._refuted(paths, name, sensor, seen[name][0] if name in seen else t[:0])
        return errors, surprise

    def _refuted(self, paths: Trajectories, name: str, sensor: Detector, seen: Floats) -> Floats:
        """Each picture's tracks that are in a sensor's view, and that it never sees: they may be ghosts."""
        placed = self._sample.platform.at(paths.t).carrying(sensor)
        looks = in_view(
            (paths.position - placed.position) / placed.heading, self._sample.config.detectors[name]
        )
        return _by_block(paths.t, looks & ~np.isin(paths.track, seen), *self._span)

    def _track_errors(self, paths: Trajectories, tracks: Floats, t: Floats, unseen: float) -> Floats:
        """Each new track, and each picture's tracks that no detection soon bears out."""
        start, end = self._span
        stride = 4 * (np.ptp(paths.times) + unseen + 1)  # keeps each track's times apart in one sorted list
        hits, shown = np.sort(tracks * stride + (t - start)), paths.track * stride + (paths.t - start)
        false = np.searchsorted(hits, shown + unseen) == np.searchsorted(hits, shown)
        births = paths.t[np.unique(paths.track, return_index=True)[1]]
        false &= paths.t < end - unseen
        return _by_block(paths.t, false, start, end) + BIRTH_COST * _by_block(
            births, births * 0 + 1, start, end
        )


def _variances(z: Floats, sensor: Detector) -> tuple[Floats, Floats]:
    first, second, *_ = sensor.columns.values()
    across = z[:, 0] * second if isinstance(sensor, Radar) else np.full(len(z), second)
    return np.full(len(z), first**2), across**2 + 1e-12


def _by_block(t: Floats, values: Floats, start: float, end: float) -> Floats:
    return np.histogram(t - start, BLOCKS, (0.0, end - start), weights=np.asarray(values, float))[0]


def _deviations(differences: Floats) -> float:
    """Their sum in standard errors."""
    return float(differences.sum() / (math.sqrt(len(differences)) * differences.std(ddof=1) + 1e-9))
