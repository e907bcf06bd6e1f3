"""The input socket."""

from contextlib import suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

from fusiond import wire
from fusiond.config import ConfigError
from fusiond.config.service import InputConfig
from fusiond.daemon.access import Gate
from fusiond.daemon.logs import Throttle

# ZeroMQ hangs up on a larger frame without a word, so smaller ones above the limit are let in to be refused.
MAX_FRAME_BYTES = 64 << 20
MAX_QUEUED = 256  # messages of each sender; the backlog takes them over every few milliseconds
BATCH, BATCH_BYTES = 2000, 4 << 20
IDLE_MS = 50
SURPLUS = b"\xc1surplus"  # stands for the topic of a message with more than two frames

Message = tuple[bytes, bytes]  # a topic that means something to the daemon or else b"", and the body

# Asking whether more frames follow costs more than decoding, so what starts like a message is spared that.
_LEAST_MAP = 20  # bytes
_MAP_STARTS = frozenset(bytes([size, key]) for size in range(0x82, 0x90) for key in range(0xA1, 0xAA))
_EVENTS, _RCVMORE, _POLLIN, _NOBLOCK = zmq.EVENTS, zmq.RCVMORE, int(zmq.POLLIN), int(zmq.NOBLOCK)


class Inlet:
    """An XSUB socket: to a sender it is a SUB, and it can also answer one that asks for a receipt."""

    def __init__(self, settings: InputConfig, gate: Gate) -> None:
        self._socket = socket = gate.socket(zmq.XSUB)
        self._recv, self._get = socket.recv, socket.get
        socket.maxmsgsize, socket.rcvtimeo, socket.rcvhwm = MAX_FRAME_BYTES, IDLE_MS, MAX_QUEUED
        socket.send(b"\x01")  # subscribes to everything
        self.disconnects = 0
        self._throttle = Throttle()
        self._connected, self._cut_off = set(settings.connect), set[str]()
        self._monitor = gate.monitor(socket, zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED)
        for endpoint in settings.bind:
            gate.bind(socket, endpoint)
        for endpoint in self._connected:
            self._connect(endpoint)

    def receive(self) -> Message:
        """The next message. Raises zmq.Again after IDLE_MS."""
        frame = self._recv()
        return (b"", frame) if frame[:2] in _MAP_STARTS and len(frame) > _LEAST_MAP else self._complete(frame)

    def receive_waiting(self, messages: list[Message]) -> bool:
        """Appends a batch of the messages that are waiting. Returns whether that was all of them."""
        recv, append, room = self._recv, messages.append, BATCH_BYTES
        try:
            for _ in range(BATCH):
                frame = recv(_NOBLOCK)
                size = len(frame)
                if frame[:2] in _MAP_STARTS and size > _LEAST_MAP:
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
        self._socket.send(receipt)

    def tend(self) -> None:
        """Revives connections that ZeroMQ has given up. Call it about once a second."""
        suspects = self._cut_off.copy()
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)
            endpoint = event["endpoint"].decode(errors="replace")
            if event["event"] == zmq.EVENT_CONNECT_RETRIED:
                suspects.discard(endpoint)
                self._cut_off.discard(endpoint)
            else:
                self.disconnects += 1
                self._cut_off.update({endpoint} & self._connected)
        for endpoint in suspects:  # it retries after any break except one for a faulty frame
            detail = "it sent a frame far above the limit of 4 MiB a message, or the CURVE keys do not match"
            self._throttle.warn(endpoint, "sender cut off", endpoint=endpoint, detail=detail)
            self._reconnect(endpoint)

    def reconnect(self) -> None:
        """Hangs up on the senders that it connected to, and connects again."""
        for endpoint in self._connected:
            self._reconnect(endpoint)

    def _reconnect(self, endpoint: str) -> None:
        self._cut_off.discard(endpoint)
        with suppress(zmq.ZMQError):
            self._socket.disconnect(endpoint)
        self._connect(endpoint)

    def _complete(self, frame: bytes) -> Message:
        topic, frames = b"", 1
        while self._get(_RCVMORE):
            topic, frame, frames = frame, self._recv(), frames + 1
        if frames == 1 and frame.startswith(wire.RECEIPT) and len(frame) <= 32:
            return wire.RECEIPT, frame
        return SURPLUS if frames > 2 else wire.PACED if topic == wire.PACED else b"", frame

    def _connect(self, endpoint: str) -> None:
        self._socket.ipv6 = "[" in endpoint
        try:
            self._socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise ConfigError(f"input.connect: {error}") from None
