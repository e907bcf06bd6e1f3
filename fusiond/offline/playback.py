"""Runs a file through the engine, as the daemon would have run its messages."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

from fusiond.config import ConfigSource, load_config
from fusiond.messages import MessageError, Scan, TrackFrame
from fusiond.offline.complaints import Complaints, Warn
from fusiond.offline.entries import Entry
from fusiond.offline.readers import Progress, read_entries
from fusiond.offline.smoothing import smooth
from fusiond.offline.text import Location
from fusiond.tracking.tracker import Tracker


class Playback:
    """Iterates once over (tracker, scan) for each message that is taken; the scan is None for a pose.

    A refused message costs nothing else: it is counted, and `warn` is told its line and cause.
    InputError is raised if the file cannot be read or, at its end, if nothing in it could be fused.
    With `alone`, the scans of all other sensors are passed over and come as None.
    """

    tracker: Tracker  # once iteration has begun
    entry: Entry  # the message just fed

    def __init__(
        self,
        path: Location,
        config: ConfigSource = None,
        *,
        alone: str | None = None,
        warn: Warn | None = None,
        progress: Progress | None = None,
        on_compile: Callable[[], None] | None = None,
    ) -> None:
        self._path, self._alone = path, alone
        self._config = None if config is None else load_config(config)
        self._progress, self._on_compile = progress, on_compile
        self._complaints = Complaints(path, warn)
        self._undecoded: Counter[str] = Counter()

    def __iter__(self) -> Iterator[tuple[Tracker, Scan | None]]:
        config, complaints = self._config or load_config(), self._complaints
        tracker = None
        for entry in read_entries(self._path, config.sensors, self._progress):
            if tracker is None:
                self.tracker = tracker = Tracker(config, on_compile=self._on_compile)
            self.entry = line, message, _ = entry
            if type(message) is MessageError:
                self._undecoded[message.cause] += 1
                complaints.add(message.cause, line, None, message)
                continue
            try:
                scan = None if self._alone and self._is_passed_over(message) else tracker.feed(message)
            except MessageError as error:
                complaints.add(error.cause, line, error.sensor, error)
                continue
            while tracker.events:
                kind, sensor, detail = tracker.events.popleft()
                complaints.add(kind, line, sensor, detail)
            if complaints.holding and scan and tracker.started:
                complaints.release()
            yield tracker, scan
        reports = tracker.reports() if tracker else {}
        if complaints.holding and not (tracker and tracker.started):
            raise complaints.useless()
        complaints.release()
        complaints.summarise("messages not fused", self.refused)
        rows = sum((Counter(report.bad_rows) for report in reports.values()), Counter[str]())
        complaints.summarise("rows left out of scans", rows)

    @property
    def refused(self) -> dict[str, int]:
        """How many messages were not fused, by cause."""
        counts = self._undecoded + Counter(self.tracker.unattributed)
        for report in self.tracker.reports().values():
            counts += Counter(report.refused) + Counter(still_waiting=report.pending)
        return dict(counts)

    def smoothed(self, pictures: Iterator[TrackFrame]) -> Iterator[TrackFrame]:
        """Smooths pictures taken during this playback, whose configuration is known once it has begun."""
        first = next(pictures)
        return smooth(chain([first], pictures), self.tracker.config)

    def _is_passed_over(self, message: object) -> bool:
        sensor = message.get("sensor") if isinstance(message, dict) else None
        return sensor != self._alone and sensor in self.tracker.sensor_names
