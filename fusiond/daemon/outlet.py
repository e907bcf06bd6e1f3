"""The output socket."""

import math
from typing import Any

import zmq

from fusiond import wire
from fusiond.config.service import OutputConfig
from fusiond.daemon.access import Gate
from fusiond.daemon.laggards import CHECK_BYTES, Laggards
from fusiond.daemon.logs import Throttle
from fusiond.messages import TrackFrame

LOOK_INTERVAL = 0.001  # s between looks, before publishing, for a first subscriber to pictures
_TOPICS = [topic.encode() for topic in wire.TOPICS]
_EVENTS, _POLLIN, _SNDMORE = zmq.EVENTS, int(zmq.POLLIN), int(zmq.SNDMORE)
_send = zmq.backend.Socket.send  # without pyzmq's Python wrapper


class Outlet:
    """An XPUB socket, so that a topic is encoded only while someone subscribes to it."""

    def __init__(self, settings: OutputConfig, gate: Gate) -> None:
        self._socket = socket = gate.socket(zmq.XPUB, linger_ms=200)
        socket.sndhwm = settings.queue  # once only: libzmq 4.3 can crash if it changes while a peer leaves
        socket.xpub_verbose = True  # every subscription is reported, not only a topic's first
        socket.maxmsgsize = 4096  # consumers send nothing but handshakes and subscriptions
        self.wanted: set[bytes] = set()
        self.wants_scans = self.status_requested = False
        self.next_look = 0.0
        self.laggards = Laggards(socket, gate, settings.queue)
        self._unchecked = self._largest = 0  # bytes published since the laggards were checked
        self._picture: TrackFrame | None = None
        self._last: dict[bytes, bytes] = {}  # of the other topics
        self._prefixes: set[bytes] = set()
        self._predicts, self._throttle = bool(settings.rate), Throttle()
        self._encoder = wire.Encoder()
        for endpoint in settings.bind:
            gate.bind(socket, endpoint)

    def look(self, now: float) -> None:
        """Takes in changes of subscriptions."""
        for _ in range(100):
            if not self._socket.get(_EVENTS) & _POLLIN:  # type: ignore[operator]
                break
            change = self._socket.recv()
            prefix = change[1:]
            if change[:1] == b"\x00":  # its last subscriber has left
                self._prefixes.discard(prefix)
            elif change.startswith(b"\x01" + wire.NEWEST):
                self._repeat_last(prefix)
            elif change[:1] == b"\x01" and any(topic.startswith(prefix) for topic in _TOPICS):
                self._prefixes.add(prefix)
                self.status_requested |= b"status".startswith(prefix)
                if prefix == b"predicted" and not self._predicts:
                    self._throttle.warn(
                        prefix, "no predictions", detail="a consumer wants them; set output.rate"
                    )
            self.wanted = {topic for topic in _TOPICS if topic.startswith(tuple(self._prefixes))}
            self.wants_scans = not self.wanted.isdisjoint((b"detections", b"returns"))
        # ZeroMQ itself serves further subscribers to a topic, and other topics can wait for the loop's tick.
        self.next_look = now + LOOK_INTERVAL if self.wanted.isdisjoint((b"tracks", b"columns")) else math.inf

    def publish_picture(self, frame: TrackFrame) -> None:
        self._picture = frame
        if b"columns" in self.wanted:
            self._send(b"columns", self._encoder.columns(frame))
        if b"tracks" in self.wanted:
            self._send(b"tracks", self._encoder.tracks(frame))

    def publish_predicted(self, frame: TrackFrame) -> None:
        self._last[b"predicted"] = data = self._encoder.tracks(frame)
        self._send(b"predicted", data)

    def publish(self, topic: bytes, message: dict[str, Any]) -> None:
        if topic in self.wanted:
            self._last[topic] = data = self._encoder.pack(message)
            self._send(topic, data)

    def _repeat_last(self, request: bytes) -> None:
        """Sends a topic's last message again, under a name that only the one who asked subscribes to."""
        topic = request.split(b" ")[1]
        encode = {b"tracks": self._encoder.tracks, b"columns": self._encoder.columns}.get(topic)
        if data := encode(self._picture) if encode and self._picture else self._last.get(topic):
            self._send(request, data)

    def _send(self, topic: bytes, data: bytes) -> None:
        if self._unchecked >= CHECK_BYTES:  # not after sending, when a large message fills any connection
            self.laggards.check(self._unchecked, self._largest)
            self._unchecked = self._largest = 0
        _send(self._socket, topic, _SNDMORE)
        _send(self._socket, data)
        size = len(data)
        self._unchecked += size
        if size > self._largest:
            self._largest = size
