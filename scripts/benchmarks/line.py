"""A sensor and a consumer in one, with nothing but pyzmq, which drives the daemon and the echo alike."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import Any

import msgpack
import numpy as np
import zmq

from benchmarks.bench import Figures
from benchmarks.engine import Messages, messages_of
from benchmarks.processes import Endpoints
from fusiond.sim import Scene

PATIENCE_MS = 10_000
BATCH = 400  # messages; the driver keeps two of these under way


def looped(scene: Scene) -> Iterator[dict[str, Any]]:
    """The scene over and over, with time running on."""
    for lap in count():
        for message in messages_of(scene):
            yield message | {"t": message["t"] + lap * scene.duration}


@contextmanager
def without_collections() -> Iterator[None]:
    """Keeps the driver's own garbage collection out of the figures."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Line:
    def __init__(
        self, context: zmq.Context[Any], endpoints: Endpoints, topic: bytes, stream: Iterator[dict[str, Any]]
    ) -> None:
        self._stream = stream
        self._sender, self._receiver = context.socket(zmq.XPUB), context.socket(zmq.SUB)
        self._status = context.socket(zmq.SUB)
        self._output = endpoints.output
        for socket in (self._sender, self._receiver, self._status):
            socket.rcvtimeo, socket.linger = PATIENCE_MS, 0
        self._receiver.subscribe(topic)
        self._receiver.connect(endpoints.output)
        self._sender.connect(endpoints.input)
        self._sender.recv()  # the other side's subscription
        self.sent = 0
        for _ in range(100):  # until our own subscription has arrived too
            self._sender.send(msgpack.packb(self.take(1)[0]))
            if self._receiver.poll(100):
                break
        self.drain()

    def take(self, number: int) -> Messages:
        self.sent += number
        return list(islice(self._stream, number))

    def drain(self) -> None:
        while self._receiver.poll(50):
            self._receiver.recv_multipart()

    def round_trips(self, messages: Messages) -> Figures:
        """Seconds from sending each message until its answer is here. The frames of one arrive together."""
        send, receive, clock = self._sender.send, self._receiver.recv, time.perf_counter
        times, payloads = [], [msgpack.packb(message) for message in messages]
        self.drain()  # an idle daemon publishes an empty picture, which would pass for a quick answer
        with without_collections():
            for payload in payloads:
                started = clock()
                send(payload)
                receive()
                times.append(clock() - started)
                while self._receiver.rcvmore:
                    receive()
        if self._receiver.poll(20):
            raise RuntimeError("more answers came than messages went, so the times are wrong")
        return np.array(times)

    def waits(self, messages: Messages) -> Figures:
        """Sends messages at their own pace. Gives the seconds until a picture is as new as each."""
        payloads, clock = [msgpack.packb(message) for message in messages], time.perf_counter
        times = np.array([message["t"] for message in messages])
        sent: list[float] = []
        answered: list[float] = []
        self.drain()
        with without_collections():
            due = [*(times - times[0] + clock()), clock() + times[-1] - times[0] + PATIENCE_MS / 1000]
            while len(answered) < len(messages):
                if self._receiver.poll(max(int(1000 * (due[len(sent)] - clock())), 0) + 1):
                    picture, now = self._receiver.recv_multipart()[1], clock()
                    answered += [now] * (
                        times.searchsorted(msgpack.unpackb(picture)["t"], "right") - len(answered)
                    )
                elif len(sent) == len(messages):
                    raise TimeoutError("the daemon did not answer")
                while len(sent) < len(messages) and due[len(sent)] <= clock():
                    sent.append(clock())
                    self._sender.send(payloads[len(sent) - 1], copy=False)
        return np.subtract(answered, sent)

    def rate(self, messages: Messages, echoed: bool) -> float:
        """Messages a second, sent as fast as the answers show them dealt with, one batch ahead."""
        payloads = [msgpack.packb(message) for message in messages]
        send, receive = self._sender.send, self._receiver.recv
        fused_until = -np.inf

        def await_answer(index: int) -> None:
            nonlocal fused_until
            if echoed:
                last = payloads[index]
                while receive() != last:
                    pass
            while not echoed and fused_until < messages[index]["t"]:
                receive()
                fused_until = msgpack.unpackb(receive())["t"]

        with without_collections():
            started = time.perf_counter()
            for first in range(0, len(payloads), BATCH):
                for payload in payloads[first : first + BATCH]:
                    send(payload)
                if first:
                    await_answer(first - 1)
            await_answer(-1)
            spent = time.perf_counter() - started
        self.drain()
        return len(payloads) / spent

    def unfused(self) -> int:
        """How many of the messages sent so far the daemon does not count as fused."""
        self._status.subscribe(b"status")
        with self._status.connect(self._output):
            status = msgpack.unpackb(self._status.recv_multipart()[1])
        return self.sent - int(sum(sensor["fused"] for sensor in status["sensors"].values()))


@contextmanager
def line(endpoints: Endpoints, topic: bytes, stream: Iterator[dict[str, Any]]) -> Iterator[Line]:
    context: zmq.Context[Any] = zmq.Context()
    context.sndhwm = context.rcvhwm = 0  # no limit, so that the driver itself drops nothing
    try:
        yield Line(context, endpoints, topic, stream)
    finally:
        context.destroy(linger=0)
