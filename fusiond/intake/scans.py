"""Reads messages whose columns hold one detection a row."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fusiond.config.sensors import Detector, Radar
from fusiond.intake.screening import FAULTY, ROUND, describe_faults, screen
from fusiond.intake.texts import ClassNumbers, read_labels
from fusiond.intake.values import (
    BINS,
    as_float,
    column_bytes,
    is_empty,
    is_number,
    join_plain,
    packer,
    require_equal_lengths,
)
from fusiond.jit import compiled
from fusiond.messages import ATTRIBUTES, DETECTION_COLUMNS, MAX_DETECTIONS, ROW_FAULTS, MessageError, Scan

MAX_FORMS = 64  # sets of keys remembered for each sensor
_make = tuple.__new__  # a NamedTuple's own constructor costs 150 ns more


class _Form(NamedTuple):
    """How messages with one set of keys are read."""

    keys: tuple[str, ...]  # of the Scan's columns
    get: Callable[[Mapping[str, Any]], Sequence[Any]]
    pack: Callable[..., bytes]  # bare numbers
    size: int
    attributes: int
    sizes: int  # for `screen`
    classes: int
    labelled: bool
    cartesian: bool  # a radar's px and py


class ScanReader:
    """Reads one sensor's messages. `on_faults` is told how many rows and values were left out, by cause."""

    def __init__(
        self,
        slot: int,
        detector: Detector,
        on_faults: Callable[[Mapping[str, int]], None],
        class_names: Iterable[str] = (),
    ) -> None:
        self._detector, self._slot, self.on_faults = detector, slot, on_faults
        self._measured, self._has_range = tuple(detector.columns), isinstance(detector, Radar)
        kind = detector.model_dump(include={"kind"})["kind"]  # which only its subclasses declare
        allowed = {key for key, column in DETECTION_COLUMNS.items() if kind in column.kinds}
        self.keys = frozenset({*self._measured, *allowed})
        self._attributes = [key for key in ATTRIBUTES if key in allowed and key not in self._measured]
        self._classes = ClassNumbers(class_names)
        self._sends_float64 = False  # its bins have shown that
        self._forms: dict[tuple[Any, ...], _Form] = {}
        self._faults = np.zeros(MAX_DETECTIONS * (len(ATTRIBUTES) + 3), np.uint8)
        self._screen = compiled(screen, (b"", 0, 0, False, 0, 0, self._faults))

    def read(self, message: Mapping[str, Any], t: float) -> Scan:
        form = self._forms.get(tuple(message)) or self._learn_form(message)
        keys, get, pack, size, attributes, sizes, classes, labelled, cartesian = form
        values = get(message)
        if classes:
            values = self._with_class_numbers(values, classes.bit_length() - 1)
        for value in values:
            if type(value) is not float:
                bare, whole, columns = False, True, join_plain(values, MAX_DETECTIONS)
                if not columns:
                    if (tidied := self._without_empty_columns(message, keys)) is not None:
                        return self.read(tidied, t)
                    whole, columns = _join(keys, values)
                rows = len(columns) // (8 * len(keys))
                if not self._sends_float64 and type(values[0]) in BINS:
                    self._check_width(keys[0], columns, rows, min(size, 2))
                break
        else:
            bare, rows, whole, columns = True, 1, False, pack(*values)
        found = self._screen(
            columns, rows, size, self._has_range and not cartesian, sizes, classes, self._faults
        )
        if found > FAULTY and not bare and (tidied := _without_bools(message, keys, found // ROUND)):
            return self.read(tidied, t)
        scan: Scan = _make(Scan, (t, self._slot, rows, size, attributes, whole, columns, ()))
        if labelled or found & FAULTY:
            scan = self._finish(scan, message["label"] if labelled else None, found & FAULTY)
        return self._to_polar(scan) if cartesian else scan

    def _learn_form(self, message: Mapping[str, Any]) -> _Form:
        detector, measured = self._detector, self._measured
        cartesian = self._has_range and "rho" not in message and "px" in message
        if cartesian:
            measured = "px", "py", *measured[2:]
        for key in measured[: detector.required_columns]:
            if key not in message:
                raw = detector.reports == "objects" and ("points" in message or "ranges" in message)
                hint = '; raw returns need reports = "points" in the sensor\'s configuration' if raw else ""
                raise MessageError("missing_field", f"{key} is missing{hint}")
        measured = tuple(key for key in measured if key in message)
        attributes = [key for key in self._attributes if key in message]
        keys = (*measured, *attributes)
        holds = [*[""] * len(measured), *(DETECTION_COLUMNS[key].holds for key in attributes)]
        form = _Form(
            keys,
            itemgetter(*keys) if len(keys) > 1 else lambda message: (message[keys[0]],),
            packer(len(keys)),
            len(measured),
            sum(1 << ATTRIBUTES.index(key) for key in attributes),
            sum(1 << n for n, sort in enumerate(holds) if sort == "size"),
            sum(1 << n for n, sort in enumerate(holds) if sort == "text"),
            "label" in message and "label" not in measured,
            cartesian,
        )
        if (
            len(self._forms) < MAX_FORMS
            and len(message) <= len(self.keys) + 8
            and len(repr([*message])) < 4096
        ):
            self._forms[tuple(message)] = form
        return form

    def _with_class_numbers(self, values: Sequence[Any], place: int) -> list[Any]:
        values = [*values]
        if type(column := values[place]) is str and type(values[0]) is float:
            values[place] = self._classes[column]
        elif not is_empty(column):
            values[place] = self._classes.of(column)
        return values

    def _without_empty_columns(
        self, message: Mapping[str, Any], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        """The message with empty optional columns left out and nil as an empty list, or None."""
        required = keys[: self._detector.required_columns]
        if all(message[key] is None for key in required):
            return {**message, **{key: [] for key in required}}
        absent = [key for key in keys[len(required) :] if is_empty(message[key])]
        return {key: value for key, value in message.items() if key not in absent} if absent else None

    def _check_width(self, key: str, columns: bytes, rows: int, measured: int) -> None:
        """Refuses bins in which each half of each float64 is a likely float32, as by chance one in 12 is."""
        parts = [columns[8 * rows * n : 8 * rows * (n + 1)] for n in range(measured)]
        exponents = [byte & 0x7F for part in parts for byte in part[3:256:4]]  # without their last bit
        likely = [0x3B <= exponent <= 0x45 for exponent in exponents[::2]]  # 0.002 to 8,192
        if any(0 < exponent < 0x30 or exponent > 0x50 for exponent in exponents):  # below 1e-9, above 1e10
            self._sends_float64 = True
        elif likely and sum(likely) > 0.9 * len(likely):  # the rest may be 0
            values = abs(np.frombuffer(b"".join(parts)))
            # Few values prove little, unless as float64 they are far off as well.
            if len(values) >= 8 or ((values > 500.0) | (values < 1e-4)).any():
                raise MessageError("wrong_type", f"{key} looks like a bin of float32; a bin holds float64")

    def _finish(self, scan: Scan, given: Any, faulty: int) -> Scan:
        """Adds the labels, and takes out what `screen` has marked."""
        faults: dict[str, int] = {}
        if not is_empty(given):
            labels, bad = read_labels(given, scan.rows)
            scan, faults = _make(Scan, (*scan[:-1], labels)), {"bad_label": bad} if bad else {}
        if faulty:
            scan = self._without_marked(scan, faults)
        if faults:
            self.on_faults(faults)
        return scan

    def _without_marked(self, scan: Scan, faults: dict[str, int]) -> Scan:
        marks = self._faults[: len(scan.columns) // 8].reshape(-1, scan.rows)
        columns = np.where(marks, math.nan, np.frombuffer(scan.columns).reshape(marks.shape))
        measured, labels, counted = marks[: scan.size], scan.labels, marks.ravel()
        if measured.any():  # such a row counts once, under its gravest fault
            worst = np.where(measured, measured, 255).min(axis=0)
            kept = worst == 255
            columns, labels = columns[:, kept], (*compress(labels, kept),)
            counted = np.concatenate([worst[~kept], marks[:, kept].ravel()])
        counts = zip(ROW_FAULTS, np.bincount(counted)[1:].tolist(), strict=False)
        marked = {cause: count for cause, count in counts if count}
        if not columns.size:  # passed on empty, it would count as a sweep that saw nothing
            cause = max(marked, key=marked.__getitem__)
            raise MessageError(cause, f"no usable detection: {describe_faults(marked)}")
        faults |= marked
        return scan._replace(rows=columns.shape[1], columns=columns.tobytes(), labels=labels)

    def _to_polar(self, scan: Scan) -> Scan:
        x, y = np.frombuffer(scan.columns, count=2 * scan.rows).reshape(2, -1)
        rho = np.hypot(x, y)
        if (elevation := scan.column("elevation")) is not None:  # `rho` is measured along the beam
            rho /= np.fmax(abs(np.cos(np.nan_to_num(elevation))), 1e-3)
        polar = np.array([rho, np.arctan2(y, x) / abs(self._detector.gains[1])])
        return scan._replace(columns=polar.tobytes() + scan.columns[polar.nbytes :])


def _join(keys: tuple[str, ...], values: Sequence[Any]) -> tuple[bool, bytes]:
    """Whether the columns, in any form, are a whole scan and no bare numbers; and their bytes."""
    bare = [*map(is_number, values)]
    parts = [
        column_bytes(key, [value] if alone else value, MAX_DETECTIONS)
        for key, value, alone in zip(keys, values, bare, strict=True)
    ]
    require_equal_lengths(keys, parts)
    return not any(bare), b"".join(parts)


def _without_bools(message: Mapping[str, Any], keys: tuple[str, ...], suspects: int) -> dict[str, Any]:
    """The message with NaN for each bool, or nothing if it has none. `suspects` has a bit for each key."""
    changed = {
        key: [*map(as_float, message[key])]
        for n, key in enumerate(keys)
        if suspects >> n & 1 and type(message[key]) in (list, tuple) and bool in {*map(type, message[key])}
    }
    return changed and {**message, **changed}
