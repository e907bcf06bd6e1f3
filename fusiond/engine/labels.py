"""The senders' own labels for each track. They play no part in tracking, so they are kept beside it."""

from collections.abc import Iterable

from fusiond.messages import Labels

SPARE = 1000  # labels of retired tracks that are kept before any is cleared out


class LabelBook:
    def __init__(self) -> None:
        self.by_serial: dict[int, Labels] = {}

    def note(self, sensor: str, serials: Iterable[int], labels: Iterable[str | int | None]) -> None:
        for serial, label in zip(serials, labels, strict=True):
            if serial >= 0 and label is not None:
                self.by_serial[serial] = self.by_serial.get(serial, {}) | {sensor: label}

    def keep(self, serials: Iterable[int]) -> None:
        self.by_serial = {serial: self.by_serial[serial] for serial in serials if serial in self.by_serial}

    def of(self, serials: Iterable[int]) -> tuple[Labels, ...]:
        return tuple(self.by_serial.get(serial, {}) for serial in serials)
