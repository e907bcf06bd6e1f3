"""Runs a file through the engine, as the daemon would have run its messages."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import chain

from fusiond.config import ConfigSource, load_config
from fusiond.files.bags import is_bag
from fusiond.files.complaints import Complaints, Warn
from fusiond.files.entries import Entry
from fusiond.files.readers import Progress, config_from, read_entries, trusted_config
from fusiond.files.recording import Reload, RunChoice, Start
from fusiond.files.text import Location
from fusiond.messages import MessageError, Scan, SensorReport, TrackFrame
from fusiond.tracker import Tracker


class Playback:
    """Iterates once over (tracker, scan) for each message that is taken; the scan is None for a pose.

    A refused message costs nothing else: it is counted, and `warn` is told its line and cause.
    InputError is raised if the file cannot be read or, at its end, if nothing in it could be fused.
    With `alone`, the scans of all other sensors are passed over and come as None.
    With `every_message`, so do the messages that the tracker refuses.
    Without `config`, a recording plays under its own and a bag under a guessed one.
    Each run of the daemon in a recording gets a new tracker.
    """

    tracker: Tracker  # once iteration has begun
    entry: Entry  # the message just fed

    def __init__(
        self,
        path: Location,
        config: ConfigSource = None,
        *,
        alone: str | None = None,
        every_message: bool = False,
        run: RunChoice = "all",
        warn: Warn | None = None,
        progress: Progress | None = None,
        on_compile: Callable[[], None] | None = None,
    ) -> None:
        self.reports: dict[str, list[SensorReport]] = defaultdict(list)  # of each detector's finished runs
        self.refused: Counter[str] = Counter()  # messages that were not fused, by cause; whole at the end
        self._path, self._alone, self._warn, self._run = path, alone, warn, run
        self._config = None if config is None else load_config(config)
        self._progress, self._on_compile, self._every_message = progress, on_compile, every_message
        self._complaints = Complaints(path, warn)

    def __iter__(self) -> Iterator[tuple[Tracker, Scan | None]]:
        config, complaints = self._config or load_config(), self._complaints
        tracker = None
        for entry in read_entries(
            self._path, config.sensors, self._progress, self._warn, self._run, self._config
        ):
            self.entry = line, message, _ = entry
            if type(message) is not dict or tracker is None:
                tracker = self._prepare(tracker, message)
                if isinstance(message, MessageError):
                    self.refused[message.cause] += 1
                    complaints.add(message.cause, line, message.sensor, message)
                if isinstance(message, MessageError | Start | Reload):
                    continue
            try:
                scan = None if self._alone and self._is_passed_over(message) else tracker.feed(message)
            except MessageError as error:
                complaints.add(error.cause, line, error.sensor, error)
                if self._every_message:
                    yield tracker, None
                continue
            if tracker.events:
                self._pass_on_events(tracker)
            if complaints.holding and scan and tracker.started:
                complaints.release()
            yield tracker, scan
        self._finish(tracker)
        if complaints.holding:
            raise complaints.useless()
        complaints.summarise("messages not fused", self.refused)
        unsorted = self.refused.keys() & {"late", "wrong_clock"} or complaints.has("clock_reset")
        if unsorted and not is_bag(self._path):
            complaints.say(
                "messages are taken in the file's order; if it goes sensor by sensor, sort it by t"
            )
        rows = (Counter(report.bad_rows) for report in chain(*self.reports.values()))
        complaints.summarise("rows left out of scans", sum(rows, Counter[str]()))

    def smoothed(self, pictures: Iterator[TrackFrame]) -> Iterator[TrackFrame]:
        """Smooths pictures taken during this playback, whose configuration is known once it has begun."""
        from fusiond.analysis.smoothing import smooth

        first = next(pictures)
        return smooth(chain([first], pictures), self.tracker.config)

    def _prepare(self, tracker: Tracker | None, message: object) -> Tracker:
        """The tracker for what follows this message."""
        if isinstance(message, Start):
            self._finish(tracker)
            config = config_from(self._path, message, self._config)
            self.tracker = Tracker(config, epoch=message.epoch, on_compile=self._on_compile)
        elif tracker is None:
            self.tracker = Tracker(self._config, on_compile=self._on_compile)
        elif isinstance(message, Reload) and self._config is None:
            tracker.reconfigure(trusted_config(self._path, message))
        return self.tracker

    def _finish(self, tracker: Tracker | None) -> None:
        if tracker is None:
            return
        self.refused += Counter(tracker.unattributed)
        for name, report in tracker.reports().items():
            self.refused += Counter(report.refused) + Counter(still_waiting=report.pending)
            if name in tracker.sensor_names:
                self.reports[name].append(report)
        self._pass_on_events(tracker)
        if tracker.started:
            self._complaints.release()

    def _pass_on_events(self, tracker: Tracker) -> None:
        while tracker.events:
            kind, sensor, detail = tracker.events.popleft()
            self._complaints.add(kind, self.entry.line, sensor, detail)

    def _is_passed_over(self, message: object) -> bool:
        sensor = message.get("sensor") if isinstance(message, dict) else None
        return sensor != self._alone and sensor in self.tracker.sensor_names
