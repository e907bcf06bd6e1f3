"""The input socket."""

import math
from collections.abc import Callable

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

# Asking whether more frames follow costs more than decoding, so what starts like a message is spared that.
_MAP_STARTS = frozenset([*range(0x82, 0x90), 0xDE])
_EVENTS, _RCVMORE, _RCVTIMEO = zmq.EVENTS, zmq.RCVMORE, zmq.RCVTIMEO
_POLLIN, _NOBLOCK = int(zmq.POLLIN), int(zmq.NOBLOCK)


class Inlet:
    """A SUB socket. It answers senders by subscribing, since a PUB expects no other frame."""

    def __init__(self, settings: InputConfig, gate: Gate, takes_clouds: bool) -> None:
        self._socket = socket = gate.socket(zmq.SUB)
        self._recv: Callable[[int], wire.Body] = self._recv_in_place if takes_clouds else socket.recv
        self._get, self.takes_clouds = socket.get, takes_clouds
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

    def receive(self) -> Message:
        """The next message. Raises zmq.Again if none comes."""
        frame = self._recv(0)
        if len(frame) > MAX_RECEIPT_BYTES and frame[0] in _MAP_STARTS:
            return b"", frame
        return self._complete(frame)

    def receive_waiting(self, messages: list[Message]) -> bool:
        """Appends a batch of the messages that are waiting. Returns whether that was all of them."""
        recv, append, room = self._recv, messages.append, BATCH_BYTES
        try:
            for _ in range(BATCH):
                frame = recv(_NOBLOCK)
                size = len(frame)
                if size > MAX_RECEIPT_BYTES and frame[0] in _MAP_STARTS:
                    append((b"", frame))
                else:
                    append(self._complete(frame))
                    size = len(messages[-1][1])
                if (room := room - size) < 0:
                    break
        except zmq.Again:
            return True
        return False

    def has_more(self) -> int:
        return self._get(_EVENTS) & _POLLIN  # type: ignore[operator]

    def confirm(self, receipt: bytes) -> None:
        self._socket.subscribe(receipt)
        self._socket.unsubscribe(receipt)

    def _recv_in_place(self, flags: int) -> wire.Body:
        """Spares a large frame the copy, at a cost of 0.4 µs to a small one."""
        frame = self._socket.recv(flags, False)
        return frame.bytes if len(frame) < wire.LARGE_BYTES else frame.buffer

    def _complete(self, frame: wire.Body) -> Message:
        topic: wire.Body = b""
        frames = 1
        while self._get(_RCVMORE):
            topic, frame, frames = frame, self._recv(0), frames + 1
        if frames == 1 and len(frame) <= MAX_RECEIPT_BYTES and frame[: len(wire.RECEIPT)] == wire.RECEIPT:
            return wire.RECEIPT, frame
        return SURPLUS if frames > 2 else wire.PACED if topic == wire.PACED else b"", frame
