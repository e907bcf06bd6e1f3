"""Tells the user, line by line, what in a file could not be used."""

from collections import Counter
from collections.abc import Callable, Mapping

from fusiond.files.entries import place
from fusiond.files.errors import InputError
from fusiond.files.text import Location

MAX_WARNINGS = 10  # of each cause; the rest are only counted

Warn = Callable[[str], None]


class Complaints:
    """Warnings are held until the file proves of some use, so that a useless one gets a single message."""

    def __init__(self, path: Location, warn: Warn | None) -> None:
        self.holding = True
        self._path, self._warn = path, warn
        self._told: Counter[str] = Counter()
        self._held: list[str] = []
        self._first: dict[str, str] = {}  # warning of each cause

    def add(self, cause: str, line: int | str, sensor: str | None, detail: object) -> None:
        self._told[cause] += 1
        if self._told[cause] <= MAX_WARNINGS:
            text = f"{place(line)}: {sensor}: {detail}" if sensor else f"{place(line)}: {detail}"
            self._first.setdefault(cause, text)
            self.say(text)

    def has(self, cause: str) -> bool:
        return cause in self._told

    def say(self, text: str) -> None:
        if self.holding:
            self._held.append(text)
        elif self._warn:
            self._warn(f"{self._path}: {text}")

    def release(self) -> None:
        self.holding = False
        for text in self._held:
            self.say(text)
        self._held.clear()

    def summarise(self, what: str, counts: Mapping[str, int]) -> None:
        if counts:
            causes = ", ".join(f"{count} {cause}" for cause, count in counts.items())
            self.say(f"{what}: {sum(counts.values())} ({causes})")

    def useless(self) -> InputError:
        # A missing pose costs every scan, and an unknown key none.
        causes = sorted(self._first, key=lambda cause: (cause != "no_pose", cause == "unknown_key"))
        first = [*map(self._first.get, causes), *self._held, "it has no lidar or radar message"][0]
        return InputError(f"{self._path}: nothing could be fused: {first}")
