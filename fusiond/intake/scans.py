"""Reads messages whose columns hold one detection a row."""

import math
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fusiond.config.sensors import Detector, Radar
from fusiond.intake.screening import FAULTY, describe_faults, screen
from fusiond.intake.values import as_float, column_bytes, is_empty, is_number, packer, require_equal_lengths
from fusiond.jit import compiled
from fusiond.messages import ATTRIBUTES, DETECTION_COLUMNS, MAX_DETECTIONS, ROW_FAULTS, MessageError, Scan

MAX_FORMS = 64  # sets of keys remembered for each sensor
MAX_LABEL_LENGTH = 64
_make = tuple.__new__  # a NamedTuple's own constructor costs 150 ns more


class _Form(NamedTuple):
    """How messages with one set of keys are read."""

    keys: tuple[str, ...]  # of the Scan's columns
    get: Callable[[Mapping[str, Any]], tuple[Any, ...]]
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
        self._detector, self._slot, self._on_faults = detector, slot, on_faults
        self._measured, self._has_range = tuple(detector.columns), isinstance(detector, Radar)
        allowed = {key for key, column in DETECTION_COLUMNS.items() if detector.kind in column.kinds}
        self.keys = frozenset({*self._measured, *allowed})
        self._attributes = [key for key in ATTRIBUTES if key in allowed and key not in self._measured]
        self._classes = {"": math.nan} | {
            spelling: float(n) for n, name in enumerate(class_names) for spelling in (name.casefold(), name)
        }
        self._sends_float64 = False  # its bins have shown that
        self._forms: dict[tuple[Any, ...], _Form] = {}
        self._faults = np.zeros(MAX_DETECTIONS * (len(ATTRIBUTES) + 3), np.uint8)
        self._screen = compiled(screen, (b"", 0, 0, False, 0, 0, self._faults))

    def read(self, message: Mapping[str, Any], t: float) -> Scan:
        form = self._forms.get(tuple(message)) or self._learn_form(message)
        keys, get, pack, size, attributes, sizes, classes, labelled, cartesian = form
        values, faults = get(message), None
        for value in values:
            if type(value) is not float or classes:
                if (tidied := self._without_empty_columns(message, keys, values)) is not None:
                    return self.read(tidied, t)
                bare, faults = False, Counter[str]() if classes else None
                rows, whole, columns = self._join(keys, values, faults)
                break
        else:
            bare, rows, whole, columns = True, 1, False, pack(*values)
        found = self._screen(
            columns, rows, size, self._has_range and not cartesian, sizes, classes, self._faults
        )
        if found and not bare and (tidied := _without_bools(message, keys, values)):
            return self.read(tidied, t)
        scan: Scan = _make(Scan, (t, self._slot, rows, size, attributes, whole, columns, ()))
        if labelled or faults or found & FAULTY:
            scan = self._finish(scan, message["label"] if labelled else None, faults or Counter())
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

    def _without_empty_columns(
        self, message: Mapping[str, Any], keys: tuple[str, ...], values: tuple[Any, ...]
    ) -> dict[str, Any] | None:
        """The message with empty optional columns left out and nil as an empty list, or None."""
        for value in values:
            if (type(value) is not list and type(value) is not bytes) or not value:
                break
        else:
            return None
        required = keys[: self._detector.required_columns]
        absent = [key for key in keys[len(required) :] if is_empty(message[key])]
        if all(message[key] is None for key in required):
            return {**message, **{key: [] for key in required}}
        if not absent:
            return None
        return {key: value for key, value in message.items() if key not in absent}

    def _join(
        self, keys: tuple[str, ...], values: tuple[Any, ...], faults: Counter[str] | None
    ) -> tuple[int, bool, bytes]:
        """The number of rows, whether they are a whole scan, and the columns as bytes."""
        parts, whole, bins = [], True, 0
        for key, value in zip(keys, values, strict=True):
            if key == "class" and faults is not None:
                value = self._class_numbers(value, faults)
            elif type(value) is bytes:
                bins += 1
            elif type(value) is not list and is_number(value):
                whole, value = False, [value]
            parts.append(column_bytes(key, value, MAX_DETECTIONS))
        if bins and not self._sends_float64:
            self._check_width(keys[0], parts[:2])
        require_equal_lengths(keys, parts)
        return len(parts[0]) // 8, whole, b"".join(parts)

    def _check_width(self, key: str, parts: list[bytes]) -> None:
        """Refuses bins in which each half of each float64 is a likely float32, as by chance one in 12 is."""
        exponents = [byte & 0x7F for part in parts for byte in part[3:256:4]]  # without their last bit
        if any(0 < exponent < 0x30 or exponent > 0x50 for exponent in exponents):  # below 1e-9, above 1e10
            self._sends_float64 = True
        elif exponents and all(0x3B <= exponent <= 0x45 for exponent in exponents[::2]):  # 0.002 to 8,192
            values = abs(np.frombuffer(b"".join(parts)))
            # Few values prove little, unless as float64 they are far off as well.
            if len(values) >= 8 or ((values > 500.0) | (values < 1e-4)).any():
                raise MessageError("wrong_type", f"{key} looks like a bin of float32; a bin holds float64")

    def _class_numbers(self, column: Any, faults: Counter[str]) -> list[float]:
        names, known = _listed("class", column), self._classes
        try:
            return [*map(known.__getitem__, names)]
        except (KeyError, TypeError):
            keys = [
                "" if name is None else name.strip().casefold() if isinstance(name, str) else None
                for name in names
            ]
        if unknown := sum(key not in known for key in keys):
            faults["unknown_class"] = unknown
        return [known.get(key or "", math.nan) for key in keys]

    def _finish(self, scan: Scan, labels: Any, faults: Counter[str]) -> Scan:
        """Adds the labels, and takes out what `screen` has marked."""
        if not is_empty(labels):
            scan = scan._replace(labels=_read_labels(labels, scan.rows, faults))
        marks = self._faults[: len(scan.columns) // 8]
        if marks.any():
            marks = marks.reshape(-1, scan.rows)
            worst = np.where(marks[: scan.size] > 0, marks[: scan.size], 255).min(axis=0)
            kept = worst == 255
            marked = np.r_[worst[~kept], marks[:, kept].ravel()]
            faults.update([*ROW_FAULTS][mark - 1] for mark in marked[marked > 0].tolist())
            if not kept.any():  # passed on empty, it would count as a sweep that saw nothing
                cause = [*ROW_FAULTS][np.bincount(worst).argmax() - 1]
                raise MessageError(cause, f"no usable detection: {describe_faults(faults)}")
            columns = np.where(marks > 0, math.nan, np.frombuffer(scan.columns).reshape(marks.shape))[:, kept]
            scan = scan._replace(
                rows=int(kept.sum()), columns=columns.tobytes(), labels=(*compress(scan.labels, kept),)
            )
        if faults:
            self._on_faults(faults)
        return scan

    def _to_polar(self, scan: Scan) -> Scan:
        x, y = np.frombuffer(scan.columns, count=2 * scan.rows).reshape(2, -1)
        polar = np.array([np.hypot(x, y), np.arctan2(y, x) / abs(self._detector.gains[1])])
        return scan._replace(columns=polar.tobytes() + scan.columns[polar.nbytes :])


def _without_bools(
    message: Mapping[str, Any], keys: tuple[str, ...], values: tuple[Any, ...]
) -> dict[str, Any]:
    """The message with NaN for each bool, or nothing if it has none."""
    changed = {
        key: [*map(as_float, column)]
        for key, column in zip(keys, values, strict=True)
        if type(column) in (list, tuple) and key != "class" and bool in map(type, column)
    }
    return changed and {**message, **changed}


def _listed(key: str, column: Any) -> list[Any]:
    if isinstance(column, np.ndarray):
        column = column.tolist()
    if isinstance(column, (list, tuple)):
        if len(column) > MAX_DETECTIONS:
            raise MessageError("too_many_detections", f"{key} is above the limit of {MAX_DETECTIONS} rows")
        return [*column]
    if isinstance(column, (bytes, bytearray)):
        return np.frombuffer(column_bytes(key, column, MAX_DETECTIONS)).tolist()  # type: ignore[no-any-return]
    if isinstance(column, str) or is_number(column):
        return [column]
    raise MessageError("wrong_type", f"{key} should be text or a list, not {reprlib.repr(column)}")


def _read_labels(column: Any, rows: int, faults: Counter[str]) -> tuple[str | int | None, ...]:
    given = _listed("label", column)
    if len(given) != rows:
        raise MessageError("unequal_columns", f"columns differ in length: label has {len(given)}, not {rows}")
    labels = tuple(map(_as_label, given))
    if bad := labels.count(None) - given.count(None):
        faults["bad_label"] = bad
    return labels


def _as_label(value: Any) -> str | int | None:
    if isinstance(value, str):
        return str(value) if len(value) <= MAX_LABEL_LENGTH and value.isprintable() else None
    return int(value) if is_number(value) and abs(value) < 1 << 63 and value == int(value) else None
