"""The daemon, from a sender's socket to a consumer's."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import numpy as np

from benchmarks.bench import Bench, Figures
from benchmarks.engine import step_times
from benchmarks.line import Line, line, looped, without_collections
from benchmarks.processes import daemon, echo, free_port, new_folder
from fusiond import Tracker
from fusiond.client import Receiver, Sender
from fusiond.sim import Scene

TRANSPORTS = ("ipc", "tcp")


def _quantiles(times: Figures) -> Figures:
    return np.percentile(times, [50, 99])


def _one_object(bench: Bench) -> Scene:
    # A wide scene, so that the object stays in it and nearly every answer holds a track.
    return Scene(seed=bench.seed, objects=1, spacing=100, clutter=0, duration=120, form="single")


@contextmanager
def _to_daemon(
    bench: Bench, scene: Scene, topic: str, transport: str = "ipc", **tables: Any
) -> Iterator[Line]:
    with (
        daemon(bench, scene.config() | tables, transport) as endpoints,
        line(endpoints, topic.encode(), scene) as connection,
    ):
        connection.round_trips(connection.take(100))
        yield connection


@contextmanager
def _to_echo(bench: Bench, scene: Scene, transport: str) -> Iterator[Line]:
    with echo(bench, transport) as endpoints, line(endpoints, b"", scene) as connection:
        connection.round_trips(connection.take(100))
        yield connection


def _latencies(bench: Bench, rounds: int, messages: int, **lines: Line) -> dict[str, Figures]:
    """Each line's p50 and p99, round by round."""

    def measure(connection: Line) -> Any:
        return lambda seed: _quantiles(connection.round_trips(connection.take(bench.sized(messages))))

    return bench.interleave(rounds, {name: measure(connection) for name, connection in lines.items()})


def latency(bench: Bench) -> None:
    """one detection, socket to socket, beside a bare pyzmq echo"""
    scene = _one_object(bench)
    for transport in TRANSPORTS:
        for topic in ("tracks", "columns"):
            with (
                _to_daemon(bench, scene, topic, transport) as ours,
                _to_echo(bench, scene, transport) as bare,
            ):
                times = _latencies(bench, 7, 2000, ours=ours, bare=bare)
            for n, (name, limit) in enumerate((("p50", 1.5), ("p99", 2.5))):
                label = f"{transport}, {topic}, {name}: fusiond / echo"
                bench.ratio(label, times["ours"][:, n], times["bare"][:, n], at_most=limit)


def _rates(bench: Bench, label: str, scene: Scene, transport: str) -> None:
    count = bench.sized(40_000)
    with _to_daemon(bench, scene, "tracks", transport) as ours, _to_echo(bench, scene, transport) as bare:
        measures = {
            "ours": lambda seed: ours.rate(ours.take(count), echoed=False),
            "bare": lambda seed: bare.rate(bare.take(count), echoed=True),
        }
        rates, unfused = bench.interleave(3, measures), ours.unfused()
    bench.ratio(f"{label}: fusiond / echo", rates["ours"], rates["bare"], "/s", at_least=0.25)
    bench.judge(f"{label}: none lost or shed", f"{unfused} of {ours.sent} not fused", unfused == 0)


def rate(bench: Bench) -> None:
    """single detections, as many a second as are fused, beside a bare pyzmq echo"""
    for transport in TRANSPORTS:
        _rates(bench, f"{transport}, one object", _one_object(bench), transport)
    _rates(bench, "ipc, 20 objects in clutter", Scene(seed=bench.seed, form="single"), "ipc")


def _scan_trips(bench: Bench, objects: int, form: Any, topic: str, transport: str, judged: bool) -> None:
    count = bench.sized(200)
    scene = Scene(seed=bench.seed, objects=objects, form=form, duration=bench.sized(33))
    tracker, stream = Tracker(scene.config()), looped(scene)
    with _to_daemon(bench, scene, topic, transport) as connection:
        step_times(tracker, list(islice(stream, connection.sent)))
        measures = {
            "socket": lambda seed: _quantiles(connection.round_trips(connection.take(count))),
            "engine": lambda seed: _quantiles(step_times(tracker, list(islice(stream, count)))),
        }
        times = bench.interleave(3, measures)
    label, (p50, p99) = f"{objects} objects, {form}, {topic}, {transport}", times["socket"].T
    bench.ratio(f"{label}: p50 / engine's", p50, times["engine"][:, 0], at_most=1.5 if judged else None)
    bench.ratio(f"{label}: p99 / p50", p99, p50, at_most=2 if judged else None)


def scans(bench: Bench) -> None:
    """whole scans, socket to socket, beside the engine's own time on the same ones"""
    for transport in TRANSPORTS:
        _scan_trips(bench, 1000, "bins", "columns", transport, judged=True)
    _scan_trips(bench, 1000, "lists", "tracks", "ipc", judged=False)
    _scan_trips(bench, 100, "lists", "tracks", "ipc", judged=False)


def recording(bench: Bench) -> None:
    """socket to socket with recording and metrics on, beside both off"""
    many = Scene(seed=bench.seed, objects=100, form="bins", duration=bench.sized(100))
    for label, scene, topic, count in (
        ("one detection", _one_object(bench), "tracks", 2000),
        ("100 objects", many, "columns", 300),
    ):
        tables: dict[str, Any] = {
            "record": {"directory": str(new_folder(bench))},
            "metrics": {"enabled": True, "port": free_port()},
        }
        with _to_daemon(bench, scene, topic) as off, _to_daemon(bench, scene, topic, **tables) as on:
            times = _latencies(bench, 7, count, on=on, off=off)
        bench.ratio(f"{label}, p50: on / off", times["on"][:, 0], times["off"][:, 0], at_most=1.1)
        bench.ratio(f"{label}, p99: on / off", times["on"][:, 1], times["off"][:, 1])


def _client_trips(bench: Bench, label: str, scene: Scene, topic: str, count: int) -> None:
    with ExitStack() as stack:
        bare = stack.enter_context(_to_daemon(bench, scene, topic))
        endpoints, stream = stack.enter_context(daemon(bench, scene.config())), looped(scene)
        receiver = stack.enter_context(Receiver(endpoints.output, topic))
        sender = stack.enter_context(Sender(endpoints.input))

        def through_client(messages: int) -> float:
            batch, marks = list(islice(stream, messages)), []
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
    """a round trip through fusiond.client, which packs and unpacks, beside one of ready-made bytes"""
    _client_trips(bench, "one detection", _one_object(bench), "tracks", bench.sized(2000))
    _client_trips(bench, "1000 objects", Scene(seed=bench.seed, objects=1000, form="bins"), "columns", 50)
