"""The daemon, from a sender's socket to a consumer's."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np

from benchmarks.bench import Bench, Figures
from benchmarks.engine import step_times
from benchmarks.line import Line, line, looped, without_collections
from benchmarks.processes import (
    ANYWHERE,
    PLACEMENTS,
    Endpoints,
    Placement,
    confined,
    daemon,
    echo,
    free_port,
    new_folder,
)
from fusiond import Tracker
from fusiond.client import Receiver, Sender
from fusiond.sim import Scene

TRANSPORTS = ("ipc", "tcp")
SCAN_RATE = 23  # a second, of a scene's two sensors together


def _quantiles(times: Figures) -> Figures:
    return np.percentile(times, [50, 99])


def _one_object(bench: Bench) -> Scene:
    # A wide scene, so that the object stays in it and nearly every answer holds a track.
    return Scene(seed=bench.seed, objects=1, spacing=100, clutter=0, duration=120, form="single")


@contextmanager
def _driving(
    program: AbstractContextManager[Endpoints], topic: str, scene: Scene, placement: Placement
) -> Iterator[Line]:
    with (
        confined(placement.program),
        program as endpoints,
        confined(placement.driver),
        line(endpoints, topic.encode(), looped(scene)) as connection,
    ):
        connection.round_trips(connection.take(100))
        yield connection


def _to_daemon(
    bench: Bench,
    scene: Scene,
    topic: str,
    transport: str = "ipc",
    placement: Placement = ANYWHERE,
    **tables: Any,
) -> AbstractContextManager[Line]:
    return _driving(daemon(bench, scene.config() | tables, transport), topic, scene, placement)


def _to_echo(
    bench: Bench, scene: Scene, transport: str, placement: Placement = ANYWHERE
) -> AbstractContextManager[Line]:
    return _driving(echo(bench, transport), "", scene, placement)


def _latencies(bench: Bench, rounds: int, messages: int, **lines: Line) -> dict[str, Figures]:
    """Each line's p50 and p99, round by round."""

    def measure(connection: Line) -> Any:
        return lambda seed: _quantiles(connection.round_trips(connection.take(bench.sized(messages))))

    return bench.interleave(rounds, {name: measure(connection) for name, connection in lines.items()})


def latency(bench: Bench) -> None:
    """one detection, socket to socket, beside a bare pyzmq echo"""
    scene = _one_object(bench)
    for (where, placement), transport, topic in product(
        PLACEMENTS.items(), TRANSPORTS, ("tracks", "columns")
    ):
        with (
            _to_daemon(bench, scene, topic, transport, placement) as ours,
            _to_echo(bench, scene, transport, placement) as bare,
        ):
            times = _latencies(bench, 7, 2000, ours=ours, bare=bare)
        for n, (name, limit) in enumerate((("p50", 1.5), ("p99", 2.5))):
            label = f"{where}, {transport}, {topic}, {name}: fusiond / echo"
            bench.ratio(label, times["ours"][:, n], times["bare"][:, n], at_most=limit)


def _rates(bench: Bench, label: str, scene: Scene, transport: str) -> None:
    count = bench.sized(40_000)
    with _to_daemon(bench, scene, "tracks", transport) as ours, _to_echo(bench, scene, transport) as bare:
        measures = {
            "ours": lambda seed: ours.rate(ours.take(count), echoed=False),
            "bare": lambda seed: bare.rate(bare.take(count), echoed=True),
        }
        rates, unfused = bench.interleave(5, measures), ours.unfused()
    bench.ratio(f"{label}: fusiond / echo", rates["ours"], rates["bare"], "/s", at_least=0.25)
    bench.judge(f"{label}: none lost or shed", f"{unfused} of {ours.sent} not fused", unfused == 0)


def rate(bench: Bench) -> None:
    """single detections, as many a second as are fused, beside a bare pyzmq echo"""
    for transport in TRANSPORTS:
        _rates(bench, f"{transport}, one object", _one_object(bench), transport)
    _rates(bench, "ipc, 20 objects in clutter", Scene(seed=bench.seed, form="single"), "ipc")


def _scan_trips(
    bench: Bench, objects: int, form: Any, topic: str, transport: str, judged: bool, where: str = ""
) -> None:
    count = bench.sized(300 if objects <= 1000 else 50)
    # Long enough for three rounds after the first 100 scans, as starting over would make every object jump.
    scene = Scene(seed=bench.seed, objects=objects, form=form, duration=(3 * count + 110) / SCAN_RATE)
    tracker, stream = Tracker(scene.config()), looped(scene)
    with _to_daemon(bench, scene, topic, transport, PLACEMENTS.get(where, ANYWHERE)) as connection:
        step_times(tracker, list(islice(stream, connection.sent)))
        measures = {
            "socket": lambda seed: _quantiles(connection.round_trips(connection.take(count))),
            "engine": lambda seed: _quantiles(step_times(tracker, list(islice(stream, count)))),
        }
        times = bench.interleave(3, measures)
    label = f"{objects} objects, {form}, {topic}, {transport} {where}".strip()
    p50, p99 = times["socket"].T
    bench.ratio(f"{label}: p50 / engine's", p50, times["engine"][:, 0], at_most=1.5 if judged else None)
    bench.ratio(f"{label}: p99 / p50", p99, p50, at_most=2 if judged else None)


def scans(bench: Bench) -> None:
    """whole scans, socket to socket, beside the engine's own time on the same ones"""
    for transport in TRANSPORTS:
        _scan_trips(bench, 1000, "bins", "columns", transport, judged=True)
    # On one core no thread waits for a sleeping processor to wake, so this shows the daemon's own share.
    _scan_trips(bench, 1000, "bins", "columns", "ipc", judged=False, where="one core")
    _scan_trips(bench, 1000, "lists", "tracks", "ipc", judged=False)
    _scan_trips(bench, 100, "lists", "tracks", "ipc", judged=False)
    _scan_trips(bench, 10_000, "bins", "columns", "ipc", judged=False)


def recording(bench: Bench) -> None:
    """socket to socket with recording and metrics on, beside both off"""
    many = Scene(seed=bench.seed, objects=100, form="bins", duration=bench.sized(160))
    works = ("one detection", _one_object(bench), "tracks", 2000), ("100 objects", many, "columns", 500)
    for (where, placement), (label, scene, topic, count) in product(PLACEMENTS.items(), works):
        tables: dict[str, Any] = {
            "record": {"directory": str(new_folder(bench))},
            "metrics": {"enabled": True, "port": free_port()},
        }
        start = partial(_to_daemon, bench, scene, topic, "ipc", placement)
        with start() as off, start(**tables) as on:
            times = _latencies(bench, 7, count, on=on, off=off)
        bench.ratio(f"{where}, {label}, p50: on / off", times["on"][:, 0], times["off"][:, 0], at_most=1.1)
        bench.ratio(f"{where}, {label}, p99: on / off", times["on"][:, 1], times["off"][:, 1])


def _client_trips(bench: Bench, label: str, scene: Scene, topic: str, count: int) -> None:
    with ExitStack() as stack:
        bare = stack.enter_context(_to_daemon(bench, scene, topic, "ipc", PLACEMENTS["one core"]))
        endpoints, stream = stack.enter_context(daemon(bench, scene.config())), looped(scene)
        receiver = stack.enter_context(Receiver(endpoints.output, topic))
        sender = stack.enter_context(Sender(endpoints.input))

        def through_client(messages: int) -> float:
            batch, marks = list(islice(stream, messages)), []
            while receiver.receive(0.05):  # as in `Line.round_trips`
                pass
            with without_collections():
                for message in batch:
                    marks.append(time.perf_counter())
                    sender.send(message)
                    if receiver.receive(10) is None:
                        raise TimeoutError("the daemon did not answer")
            return float(np.median(np.diff(marks)))

        through_client(bare.sent)
        measures = {
            "client": lambda seed: through_client(count),
            "bare": lambda seed: np.median(bare.round_trips(bare.take(count))),
        }
        times = bench.interleave(3, measures)
    bench.ratio(f"{label}, {topic}, p50: client / bytes", times["client"], times["bare"])


def client(bench: Bench) -> None:
    """a round trip through fusiond.client, which packs and unpacks, beside ready-made bytes; on one core"""
    _client_trips(bench, "one detection", _one_object(bench), "tracks", bench.sized(2000))
    _client_trips(bench, "1000 objects", Scene(seed=bench.seed, objects=1000, form="bins"), "columns", 50)
