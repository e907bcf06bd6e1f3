"""Scores pictures against truth: GOSPA, CLEAR MOT, RMSE and NEES.

Only pairs within the cut-off are ever formed, so the cost grows with the number of objects, not its square.
"""

import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.analysis.matching import Floats, Indices, Pairs, assign, assign_most, pairs_within
from fusiond.files.batches import BATCH_ROWS, Batch
from fusiond.files.errors import InputError
from fusiond.files.truth import BOX_KEYS, STATE_KEYS, Rules, TruthFrame
from fusiond.messages import TRACK_ROW, TrackFrame

Flags = NDArray[np.bool_]
Id = tuple[int, int]  # a track's epoch and id

ANY_DISTANCE = 1e9  # m
SAME_TIME = 1e-5  # s by which a picture may follow a truth frame and still count as at or before it
CENTRE_WEIGHT = 0.1  # of the distance between centres in a pair's cost: it decides between tracks in one box
_BOX_ERRORS = ("position_rmse", "velocity_rmse", "size_rmse", "yaw_rmse")


def by_time(
    truth: Iterable[TruthFrame], pictures: Iterable[TrackFrame]
) -> Iterator[tuple[TruthFrame, TrackFrame]]:
    """Each truth frame with the last picture at or before it."""
    frames = iter(truth)
    frame: TruthFrame | None = next(frames)
    assert frame
    start = end = frame.t
    latest, first = TrackFrame(0, 0, 0.0, b"", (), {}), math.inf
    for picture in pictures:
        while frame and picture.t > frame.t + SAME_TIME:
            yield frame, latest
            end, frame = frame.t, next(frames, None)
        latest, first = picture, min(first, picture.t or math.inf)
    while frame:
        yield frame, latest
        end, frame = frame.t, next(frames, None)
    if start > latest.t + 1.0 or end < min(first, latest.t) - 1.0:
        raise InputError(
            f"the truth's times, {start:.3f} to {end:.3f},"
            f" lie outside the input's, {first:.3f} to {latest.t:.3f}"
        )


def in_batches(
    compared: Iterable[tuple[TruthFrame, TrackFrame]],
) -> Iterator[tuple[list[TruthFrame], Batch]]:
    """Many comparisons at once, so that numpy's cost for a call is paid once for them all."""
    truths, pictures, rows = [], [], 0
    for truth, picture in compared:
        truths.append(truth)
        pictures.append(picture)
        rows += 1 + len(truth.ids) + len(picture.rows) // TRACK_ROW.itemsize
        if rows >= 4 * BATCH_ROWS:
            yield truths, Batch.of(pictures)
            truths, pictures, rows = [], [], 0
    if truths:
        yield truths, Batch.of(pictures)


def score_pictures(
    truth: Iterable[TruthFrame], pictures: Iterable[TrackFrame], rules: Rules
) -> dict[str, Any]:
    scorer = Scorer(rules)
    for truths, batch in in_batches(by_time(truth, pictures)):
        scorer.add(truths, batch)
    return scorer.result()


class _Rows(NamedTuple):
    """The objects, or the tracks, of consecutive frames."""

    frames: Indices
    states: Floats  # px, py, vx, vy
    boxes: Floats  # length, width, yaw

    @classmethod
    def of_truth(cls, truths: list[TruthFrame]) -> "_Rows":
        frames = np.arange(len(truths)).repeat([len(truth.ids) for truth in truths])
        boxes = np.full((len(frames), 3), math.nan)
        if given := [truth.boxes for truth in truths if truth.boxes is not None]:
            boxes[np.array([truth.boxes is not None for truth in truths])[frames]] = np.concatenate(given)
        return cls(frames, np.concatenate([truth.states for truth in truths]), boxes)

    @property
    def position(self) -> NDArray[np.complex128]:
        return self.states[:, 0] + 1j * self.states[:, 1]

    @property
    def speed(self) -> Floats:
        return np.hypot(self.states[:, 2], self.states[:, 3])

    def in_view(self, views: Floats) -> Flags:
        x, y, yaw, max_range, half_angle = views[self.frames].T
        local = (self.position - (x + 1j * y)) * np.exp(-1j * yaw)
        return np.asarray((abs(local) < max_range) & (abs(np.angle(local)) <= half_angle))


def _within(objects: _Rows, tracks: _Rows, reach: float) -> Pairs:
    # A third axis keeps the frames out of each other's reach.
    first, second = (
        np.column_stack([rows.states[:, :2], rows.frames * 2 * reach]) for rows in (objects, tracks)
    )
    return pairs_within(first, second, reach)


def _near_boxes(objects: _Rows, tracks: _Rows, cutoff: float) -> Pairs:
    """The pairs whose track's centre is within the cut-off of the object's box, with that distance."""
    length, width, yaw = np.nan_to_num(objects.boxes).T
    pairs = _within(objects, tracks, cutoff + np.hypot(length, width).max(initial=0) / 2)
    i, j, _ = pairs
    local = (tracks.position[j] - objects.position[i]) * np.exp(-1j * yaw[i])
    outside = np.hypot((abs(local.real) - length[i] / 2).clip(0), (abs(local.imag) - width[i] / 2).clip(0))
    return Pairs(i, j, outside).where(outside < cutoff)


def _among(indices: Indices, count: int) -> Flags:
    return np.bincount(indices, minlength=count) > 0


def _roots(squares: Floats, counts: Floats) -> list[float | None]:
    return [math.sqrt(total / n) if n else None for total, n in zip(squares, counts, strict=True)]


class Scorer:
    """Sums over truth frames. With `ungated`, RMSE and NEES take the nearest track however far it is."""

    def __init__(self, rules: Rules, ungated: bool = False) -> None:
        self.rules, self._ungated = rules, ungated
        self.times = array("d")
        self.parts = array("d")  # GOSPA's localisation, missed and false parts for each of the times
        self._gospa_squared = 0.0
        self.errors = array("q")  # CLEAR MOT's, for each of the times
        self._objects = self._missed = self._false = self._switches = self._still = self._matched = 0
        self._partners: dict[int | str | None, Id] = {}
        self._box_squares, self._box_counts = np.zeros(4), np.zeros(4)
        self._squares, self._counts = np.zeros(4), np.zeros(4)
        self._nees = 0.0

    def add(self, truths: list[TruthFrame], batch: Batch) -> None:
        """Compares each truth frame with its picture, moved to the truth's time at constant velocity."""
        (cutoff, moving, by_box), table = self.rules, batch.table
        times, track_frames = [truth.t for truth in truths], np.arange(len(truths)).repeat(batch.counts)
        dt = np.subtract(times, [picture.t for picture in batch.pictures])[track_frames]
        states = np.stack([table[key] for key in STATE_KEYS], axis=1)
        states[:, :2] += states[:, 2:] * dt[:, None]
        boxes = np.stack([table[key] for key in BOX_KEYS], axis=1)
        objects, tracks = _Rows.of_truth(truths), _Rows(track_frames, states, boxes)
        near = (_near_boxes if by_box else _within)(objects, tracks, cutoff)

        views = np.array([truth.view for truth in truths])
        ignored = np.array([flag for t in truths for flag in t.ignored or [False] * len(t.ids)], bool)
        counted = ~ignored & ~(objects.speed < moving) & objects.in_view(views)
        parked = ~ignored & (objects.speed < moving / 4)  # a moving track on one of these is false
        excused = _among(near.tracks[(~counted & ~parked)[near.objects]], len(table))
        in_view, fast = tracks.in_view(views), tracks.speed >= moving
        liable = in_view & fast & ~excused  # false unless it is matched
        pairs = near.where(counted[near.objects] & (tracks.speed >= moving / 2)[near.tracks])
        self._still += int((in_view & ~fast & ~_among(near.tracks, len(table))).sum())
        self._objects += int(counted.sum())
        self.times.extend(times)

        def unmatched(matching: Pairs) -> tuple[Indices, Indices]:
            """The numbers of missed objects and of false tracks in each frame."""
            missed = objects.frames[counted & ~_among(matching.objects, len(counted))]
            false = track_frames[liable & ~_among(matching.tracks, len(table))]
            return np.bincount(missed, minlength=len(truths)), np.bincount(false, minlength=len(truths))

        best, squared = assign(pairs, cutoff), assign(pairs, cutoff, 2)
        localisation = np.bincount(objects.frames[best.objects], best.distance, len(truths))
        parts = localisation, *(count * cutoff / 2 for count in unmatched(best))
        self.parts.extend(np.column_stack(parts).ravel().tolist())
        self._gospa_squared += float(squared.distance @ squared.distance)
        self._gospa_squared += cutoff**2 / 2 * int(np.sum(unmatched(squared)))

        if by_box:
            centres = abs(objects.position[pairs.objects] - tracks.position[pairs.tracks])
            pairs = pairs._replace(distance=pairs.distance + CENTRE_WEIGHT * centres)
        epochs = np.array([picture.epoch for picture in batch.pictures])[track_frames]
        ids = list(zip(epochs.tolist(), table["id"].tolist(), strict=True))
        names = [name for truth in truths for name in truth.ids]
        followed, switched = self._follow_identities(names, ids, pairs, objects.frames)
        missed, false = unmatched(followed)
        self._missed, self._false = self._missed + int(missed.sum()), self._false + int(false.sum())
        self._switches += len(switched)
        self.errors.extend(
            (missed + false + np.bincount(objects.frames[switched], minlength=len(truths))).tolist()
        )
        self._add_box_errors(objects, tracks, followed)

        if self._ungated and not _among(objects.frames[best.objects], len(truths)).all():
            best = assign(_within(objects, tracks, ANY_DISTANCE), ANY_DISTANCE)
        chosen = best.tracks
        self._add_errors(states[chosen] - objects.states[best.objects], table["cov"][chosen], dt[chosen])

    def result(self) -> dict[str, Any]:
        localisation, missed_part, false_part = np.reshape(self.parts, (-1, 3)).mean(axis=0).tolist()
        objects, matched = self._objects, self._matched
        missed, false = self._missed, self._false
        errors = missed + false + self._switches
        return {
            "cutoff": self.rules.cutoff,
            "moving": self.rules.moving,
            "frames": len(self.times),
            "gospa": localisation + missed_part + false_part,
            "gospa_localisation": localisation,
            "gospa_missed": missed_part,
            "gospa_false": false_part,
            "gospa_rms": math.sqrt(self._gospa_squared / len(self.times)),
            "mota": 1 - errors / objects if objects else None,
            "recall": 1 - missed / objects if objects else None,
            "errors": errors,
            "objects": objects,
            "missed": missed,
            "false": false,
            "switches": self._switches,
            "still": self._still / len(self.times),
            "matched": matched,
            "rmse": _roots(self._squares, self._counts),
            **dict(zip(_BOX_ERRORS, _roots(self._box_squares, self._box_counts), strict=True)),
            "nees": self._nees / matched if matched else None,
            "nees_expected": float(self._counts.sum()) / matched if matched else None,
        }

    def _follow_identities(
        self, names: list[int | str | None], ids: list[Id], pairs: Pairs, frames: Indices
    ) -> tuple[Pairs, Indices]:
        """CLEAR MOT: an object keeps its track while that is within the cut-off; the rest match afresh.

        Returns the matching, and the objects whose track has changed.
        """
        partners, objects, tracks = self._partners, pairs.objects.tolist(), pairs.tracks.tolist()
        starts = np.flatnonzero(np.diff(frames[pairs.objects], prepend=-1, append=-1)).tolist()
        matched: dict[int, int] = {}  # objects by their tracks
        switched = []
        for start, end in pairwise(starts):
            free, taken = [], set()
            for n in range(start, end):
                if partners.get(names[objects[n]]) == ids[tracks[n]] and tracks[n] not in matched:
                    matched[tracks[n]] = objects[n]
                    taken.add(objects[n])
                else:
                    free.append(n)
            if free := [n for n in free if tracks[n] not in matched and objects[n] not in taken]:
                open_pairs = pairs.where(np.array(free))
                fresh = (
                    assign_most(open_pairs) if self.rules.by_box else assign(open_pairs, self.rules.cutoff)
                )
                for row, column in zip(fresh.objects.tolist(), fresh.tracks.tolist(), strict=True):
                    matched[column] = row
                    if partners.get(names[row], ids[column]) != ids[column]:
                        switched.append(row)
                    if names[row] is not None:
                        partners[names[row]] = ids[column]
        chosen = [matched.get(track) == row for row, track in zip(objects, tracks, strict=True)]
        return pairs.where(np.array(chosen, bool)), np.array(switched, np.intp)

    def _add_box_errors(self, objects: _Rows, tracks: _Rows, matching: Pairs) -> None:
        i, j, _ = matching
        state, box = tracks.states[j] - objects.states[i], tracks.boxes[j] - objects.boxes[i]
        turn = (box[:, 2] + math.pi / 2) % math.pi - math.pi / 2  # a box is the same from both ends
        squares = np.array(
            [*((part**2).sum(axis=1) for part in (state[:, :2], state[:, 2:], box[:, :2])), turn**2]
        )
        self._box_squares += np.nansum(squares, axis=1)
        self._box_counts += np.isfinite(squares).sum(axis=1)

    def _add_errors(self, errors: Floats, covariances: Floats, dt: Floats) -> None:
        known = ~np.isnan(errors)
        errors = np.where(known, errors, 0.0)
        self._matched += len(errors)
        self._squares += (errors**2).sum(axis=0)
        self._counts += known.sum(axis=0)
        F = np.eye(4) + dt[:, None, None] * np.eye(4, k=2)
        P = F @ covariances.reshape(-1, 4, 4) @ F.transpose(0, 2, 1)
        P = np.where(known[:, :, None] & known[:, None, :], P, np.eye(4))
        self._nees += float((errors * np.linalg.solve(P, errors[..., None])[..., 0]).sum())
