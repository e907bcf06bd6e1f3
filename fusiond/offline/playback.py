"""Runs a file through the engine, as the daemon would have run its messages."""

from collections import Counter
from collections.abc import Callable, Iterator

from fusiond.config import ConfigSource, load_config
from fusiond.messages import MessageError, Scan
from fusiond.offline.entries import Entry
from fusiond.offline.errors import InputError
from fusiond.offline.readers import Progress, read_entries
from fusiond.offline.text import Location
from fusiond.tracking.tracker import Tracker

MAX_WARNINGS = 10  # of each cause; the rest are only counted


class Playback:
    """Iterates once over (tracker, scan) for each message that is taken; the scan is None for a pose.

    A refused message costs nothing else: it is counted, and `warn` is told its line and cause.
    InputError is raised if the file cannot be read or, at its end, if nothing in it could be fused.
    """

    tracker: Tracker  # once iteration has begun
    entry: Entry  # the message just fed

    def __init__(
        self,
        path: Location,
        config: ConfigSource = None,
        *,
        warn: Callable[[str], None] | None = None,
        progress: Progress | None = None,
        on_compile: Callable[[], None] | None = None,
    ) -> None:
        self.path = path
        self._config = None if config is None else load_config(config)
        self._warn, self._progress, self._on_compile = warn, progress, on_compile
        self._undecoded: Counter[str] = Counter()
        self._told: Counter[str] = Counter()
        self._held: list[str] | None = []  # warnings, until it is clear that the file is of any use

    def __iter__(self) -> Iterator[tuple[Tracker, Scan | None]]:
        config = self._config or load_config()
        tracker = None
        for entry in read_entries(self.path, config.sensors, self._progress):
            if tracker is None:
                self.tracker = tracker = Tracker(config, on_compile=self._on_compile)
            self.entry = line, message, _ = entry
            if type(message) is MessageError:
                self._undecoded[message.cause] += 1
                self._tell(message.cause, line, str(message))
                continue
            try:
                scan = tracker.feed(message)
            except MessageError as error:
                self._tell(error.cause, line, f"{error.sensor}: {error}" if error.sensor else str(error))
                continue
            while tracker.events:
                kind, sensor, detail = tracker.events.popleft()
                self._tell(kind, line, f"{sensor}: {detail}" if sensor else detail)
            if self._held is not None and scan and tracker.started:
                self._release_warnings()
            yield tracker, scan
        self._finish(tracker)

    @property
    def refused(self) -> dict[str, int]:
        """How many messages were not fused, by cause."""
        counts = self._undecoded + Counter(self.tracker.unattributed)
        for report in self.tracker.reports().values():
            counts += Counter(report.refused) + Counter(still_waiting=report.pending)
        return dict(counts)

    def _tell(self, cause: str, line: int | str, detail: str) -> None:
        self._told[cause] += 1
        if self._told[cause] <= MAX_WARNINGS:
            text = f"line {line}: {detail}"
            if self._held is not None:
                self._held.append(text)
            else:
                self._say(text)

    def _say(self, text: str) -> None:
        if self._warn:
            self._warn(f"{self.path}: {text if text.isprintable() else ascii(text)}")

    def _release_warnings(self) -> None:
        held, self._held = self._held or [], None
        for text in held:
            self._say(text)

    def _finish(self, tracker: Tracker | None) -> None:
        reports = tracker.reports() if tracker else {}
        if not (tracker and tracker.started):
            first = self._held[0] if self._held else "it has no lidar or radar message"
            raise InputError(f"{self.path}: nothing could be fused: {first}")
        self._release_warnings()
        rows = sum((Counter(report.bad_rows) for report in reports.values()), Counter[str]())
        for what, counts in (("messages not fused", self.refused), ("rows left out of scans", rows)):
            if counts:
                causes = ", ".join(f"{count} {cause}" for cause, count in counts.items())
                self._say(f"{what}: {sum(counts.values())} ({causes})")


play = Playback
