"""The input socket."""

import math

import zmq

from fusiond import wire
from fusiond.config.service import InputConfig
from fusiond.daemon.access import Gate
from fusiond.daemon.dialer import Dialer

# ZeroMQ hangs up on a larger frame without a word, so smaller ones above the limit are let in to be refused.
MAX_FRAME_BYTES = 2 * wire.MAX_MESSAGE_BYTES
# Messages of each sender in ZeroMQ's own queue, which the backlog takes over every few milliseconds.
MAX_QUEUED, MAX_QUEUED_CLOUDS = 256, 16
BATCH, BATCH_BYTES = 2000, 4 << 20
MAX_RECEIPT_BYTES = 32
SURPLUS = b"\xc1surplus"  # stands for the topic of a message with more than two frames

Message = tuple[bytes, wire.Body]  # a topic that means something to the daemon or else b"", and the body

_EVENTS, _RCVTIMEO, _POLLIN, _NOBLOCK = zmq.EVENTS, zmq.RCVTIMEO, int(zmq.POLLIN), int(zmq.NOBLOCK)


class Inlet:
    """A SUB socket. It answers senders by subscribing, since a PUB expects no other frame."""

    def __init__(self, settings: InputConfig, gate: Gate, takes_clouds: bool) -> None:
        self._socket = socket = gate.socket(zmq.SUB)
        self._recv, self._get = socket.recv, socket.get
        socket.maxmsgsize = MAX_FRAME_BYTES
        socket.rcvhwm = MAX_QUEUED_CLOUDS if takes_clouds else MAX_QUEUED
        socket.subscribe(b"")
        socket.subscribe(wire.GREETING)
        self.dialer = Dialer(socket, settings.connect, gate)
        for endpoint in settings.bind:
            gate.bind(socket, endpoint)

    def wait_at_most(self, seconds: float) -> None:
        """Sets the time after which `receive` gives up."""
        self._socket.set(_RCVTIMEO, max(math.ceil(seconds * 1000), 0))

    def receive(self, flags: int = 0) -> Message:
        """The next message. Raises zmq.Again if none comes."""
        frame = self._recv(flags, False)
        if frame.more or not MAX_RECEIPT_BYTES < len(frame) < wire.LARGE_BYTES:
            return self._complete(frame)
        return b"", frame.bytes

    def receive_waiting(self, messages: list[Message]) -> bool:
        """Appends a batch of the messages that are waiting. Returns whether that was all of them."""
        receive, append, room = self.receive, messages.append, BATCH_BYTES
        try:
            for _ in range(BATCH):
                append(message := receive(_NOBLOCK))
                if (room := room - len(message[1])) < 0:
                    break
        except zmq.Again:
            return True
        return False

    def has_more(self) -> int:
        return self._get(_EVENTS) & _POLLIN  # type: ignore[operator]

    def confirm(self, receipt: bytes) -> None:
        self._socket.subscribe(receipt)
        self._socket.unsubscribe(receipt)

    def _complete(self, frame: zmq.Frame) -> Message:
        first, frames = frame, 1
        while frame.more:
            frame, frames = self._recv(0, False), frames + 1
        size = len(frame)
        body = frame.bytes if size < wire.LARGE_BYTES else frame.buffer
        if frames == 1:
            is_receipt = size <= MAX_RECEIPT_BYTES and frame.bytes.startswith(wire.RECEIPT)
            return wire.RECEIPT if is_receipt else b"", body
        return SURPLUS if frames > 2 else wire.PACED if first.buffer == wire.PACED else b"", body
