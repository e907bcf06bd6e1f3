"""A bag as a stream of fusiond's messages, in the order of their stamps."""

from bisect import insort
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from fusiond.config import Config, load_config
from fusiond.files.bags import poses
from fusiond.files.bags.decoding import ENCODINGS, decode
from fusiond.files.bags.detections import READERS
from fusiond.files.bags.storage import Bag, Topic, absolute
from fusiond.files.bags.survey.completion import FROM_THE_BAG, WHERE_TO_READ, complete
from fusiond.files.bags.survey.guessing import Guess, guess
from fusiond.files.bags.survey.mounts import place
from fusiond.files.bags.survey.rig import OTHER_CLOCK
from fusiond.files.bags.survey.sample import Sample
from fusiond.files.bags.translator import Reading, Translator, child_frame_of
from fusiond.files.complaints import Warn
from fusiond.files.entries import Entry
from fusiond.files.errors import InputError
from fusiond.files.recording import Start
from fusiond.files.text import Location
from fusiond.messages import MessageError

WINDOW = 1.0  # s of recording within which messages are put in order
MAX_HELD_BYTES = 128 << 20


def guess_config(path: Location, warn: Warn | None) -> Guess:
    with _surveyed(path, warn) as (_, sample, voice), np.errstate(all="ignore"):
        found = guess(sample)
        for warning in found.warnings:
            voice.say(warning)
        voice.release()
        return found


def read_bag(
    path: Location,
    config: Config | None,
    progress: Callable[[int, int], None] | None,
    warn: Warn | None,
    for_daemon: bool = False,
) -> Iterator[Entry]:
    """A Start with the configuration to track it by, and then its messages.

    `for_daemon` makes messages that suit `config` as it stands, since a daemon will not see the Start.
    """
    with _surveyed(path, warn) as (bag, sample, voice):
        with np.errstate(all="ignore"):
            keys = WHERE_TO_READ if for_daemon else FROM_THE_BAG
            config, warnings = complete(sample, config or load_config(), keys)
        for warning in warnings:
            voice.say(warning)
        voice.release()
        yield Entry("the start", Start(1, config))
        translator = _primed(Translator(config, voice.say), sample)
        sorter, start, needs_tf = _Sorter(_window(config, sample)), None, _needs_tf(translator, sample)

        def wanted(topic: Topic) -> bool:
            used = topic.name in translator.sensors or topic.name == translator.heading_topic
            known = topic.type in (*READERS, *poses.POSES, poses.FIX, *poses.HEADINGS)
            return topic.encoding in ENCODINGS and (
                needs_tf if topic.type in poses.TRANSFORMS else used and known
            )

        for record in bag.records(wanted, progress):
            topic, start = record.topic, record.time if start is None else start
            where = f"{topic.name} at {(record.time - start) / 1e9:.3f} s"
            try:
                readings = translator.take(topic.name, topic.type, decode(record), record.time / 1e9)
            except MessageError as error:
                yield Entry(where, error)
                continue
            for reading in readings:
                for held in sorter.add(_Held(reading, where, record.time / 1e9, len(record.data))):
                    yield _entry(translator, held)
        for held in sorter.drain():
            yield _entry(translator, held)
        for sensor, count in sorter.replaced.items():
            voice.say(f"{sensor}: {count} messages gave way to a later one with the same stamp")


def _primed(translator: Translator, sample: Sample) -> Translator:
    """Tells it what the bag's first messages may come too early for."""
    for child, (parent, history, static) in sample.tree.links.items():
        if history.samples and not history.moves:
            translator.tree.add(parent, child, history.times[0], history.samples[0], static)
    translator.stamps.lags |= {
        stream.topic: stream.lag for stream in sample.streams.values() if stream.stamped
    }
    return translator


def _needs_tf(translator: Translator, sample: Sample) -> bool:
    """Whether the fixed transforms, which the translator has been told, are not enough."""
    for stream in sample.streams.values():
        if stream.topic in translator.sensors:
            is_pose = stream.kind in poses.POSES
            if stream.kind in poses.TRANSFORMS or (is_pose and stream.frame not in ("", translator.world)):
                return True
            frame = child_frame_of(stream.messages[0]) if is_pose else stream.frame
            if frame and not place(sample.tree, translator.platform, frame):
                return True
    return False


def _window(config: Config, sample: Sample) -> float:
    """Wide enough for a topic that is steadily recorded later than the others."""
    offsets = {
        absolute(sensor.topic): sensor.time_offset for sensor in config.sensors.values() if sensor.topic
    }
    lags = [x.lag - offsets[x.topic] for x in sample.streams.values() if x.topic in offsets]
    return WINDOW + min(max(lags) - min(lags), OTHER_CLOCK)


def _entry(translator: Translator, held: "_Held") -> Entry:
    try:
        return Entry(held.where, translator.translate(held.reading))
    except MessageError as error:
        return Entry(held.where, error)


class _Voice:
    """Says each thing once, and nothing until the bag proves usable: a useless one gets a single message."""

    def __init__(self, path: Location, warn: Warn | None) -> None:
        self.said: dict[str, None] = {}
        self._path, self._warn, self._holding = path, warn, True

    def say(self, text: str) -> None:
        if text not in self.said and self._warn and not self._holding:
            self._warn(f"{self._path}: {text}")
        self.said[text] = None

    def release(self) -> None:
        held, self.said, self._holding = self.said, {}, False
        for text in held:
            self.say(text)


@contextmanager
def _surveyed(path: Location, warn: Warn | None) -> Iterator[tuple[Bag, Sample, _Voice]]:
    voice = _Voice(path, warn)
    try:
        with closing(Bag(path, voice.say)) as bag:
            with np.errstate(all="ignore"):  # a bag may hold any bits as numbers
                sample = Sample(bag)
            yield bag, sample, voice
    except InputError as error:
        damage = "".join(f"{text}; " for text in list(voice.said)[:3])
        raise InputError(f"{path}: {damage}{error}") from None


@dataclass(slots=True)
class _Held:
    reading: Reading
    where: str
    received: float
    size: int
    waiting: bool = True


class _Sorter:
    """Holds readings for a while, so that poses and transforms that were recorded late come in time."""

    def __init__(self, window: float) -> None:
        self.replaced: Counter[str] = Counter()
        self._window = window
        self._by_time: deque[_Held] = deque()
        self._by_arrival: deque[_Held] = deque()
        self._last: dict[str, _Held] = {}
        self._size = 0

    def add(self, new: _Held) -> Iterator[_Held]:
        """Yields those whose turn has come."""
        sensor, last = new.reading.sensor, self._last.get(new.reading.sensor)
        if last and last.waiting and last.reading.t == new.reading.t:  # some drivers send a scan as it grows
            last.reading = new.reading
            if new.reading.kind not in poses.TRANSFORMS:  # each link of a chain announces the same pose
                self.replaced[sensor] += 1
            return
        if last and new.reading.t < last.reading.t - WINDOW:  # its clock was reset
            yield from self.drain()
        self._last[sensor], self._size = new, self._size + new.size
        insort(self._by_time, new, key=attrgetter("reading.shared_t"))
        self._by_arrival.append(new)
        while self._by_arrival and (
            self._size > MAX_HELD_BYTES or abs(new.received - self._by_arrival[0].received) > self._window
        ):
            yield self._next()

    def drain(self) -> Iterator[_Held]:
        while self._by_time:
            yield self._next()

    def _next(self) -> _Held:
        held = self._by_time.popleft()
        held.waiting, self._size = False, self._size - held.size
        while self._by_arrival and not self._by_arrival[0].waiting:
            self._by_arrival.popleft()
        return held
