"""A bound in bytes on what waits for consumers that do not keep up.

ZeroMQ bounds each consumer's queue in messages only, and cannot empty it. But a queue grows only while its
connection takes nothing, and is freed when that connection ends. The consumer then connects again by itself.
"""

import os
import select
import socket as net
import struct
from contextlib import suppress
from dataclasses import dataclass

import zmq

from fusiond.daemon.access import Gate, events_of
from fusiond.daemon.logs import Throttle

MAX_BYTES = 64 << 20  # for all consumers together
CHECK_BYTES = 1 << 20  # published between two checks
SEND_BUFFER = 4 << 20  # the most that Linux gives a connection by default (tcp_wmem)
_RESET = struct.pack("ii", 1, 0)  # SO_LINGER of zero: closing frees the kernel's buffer too


@dataclass(slots=True)
class Lag:
    """An estimate of the bytes that ZeroMQ holds for one connection."""

    total: int = 0
    largest: int = 0  # message among them

    def note(self, published: int, largest: int, has_room: bool) -> None:
        self.largest = max(self.largest if self.total else 0, largest)
        if has_room:
            # A stalled connection too has room at times, until ZeroMQ's thread fills it again. So room shows
            # only that it has taken a buffer's worth, and the messages that were on their way.
            self.total = max(self.total - SEND_BUFFER - 2 * self.largest, 0)
        else:
            self.total += published


class Laggards:
    def __init__(self, socket: "zmq.Socket[bytes]", gate: Gate, queue: int) -> None:
        self.cut_off = 0
        self._socket, self._gate, self._queue, self._throttle = socket, gate, queue, Throttle()
        self._monitor = gate.monitor(socket, zmq.EVENT_ACCEPTED)
        self._lags: dict[int, Lag] = {}  # by file descriptor

    def note_arrivals(self) -> None:
        for _, descriptor, _ in events_of(self._monitor):
            self._lags[descriptor] = Lag()

    def check(self, published: int, largest: int) -> None:
        """Takes the bytes published since the last check, and the largest message among them."""
        self.note_arrivals()
        poller = select.poll()
        for descriptor in self._lags:
            poller.register(descriptor, select.POLLOUT)
        with_room = dict(poller.poll(0))  # or closed
        waiting = {}
        for descriptor, lag in self._lags.items():
            lag.note(published, largest, descriptor in with_room)
            lag.total = min(lag.total, (self._queue + 1) * lag.largest)
            if descriptor not in with_room:
                # The message that is on its way is no lag, however large.
                waiting[descriptor] = max(lag.total - lag.largest, 0)
        while sum(waiting.values()) > MAX_BYTES:
            worst = max(waiting, key=waiting.__getitem__)
            del waiting[worst], self._lags[worst]
            self._hang_up(worst)

    def _hang_up(self, descriptor: int) -> None:
        with suppress(OSError):
            copy = os.dup(descriptor)  # ZeroMQ may close the original at any moment, and its number be reused
            try:
                connection = net.socket(fileno=copy)
            except OSError:
                os.close(copy)
                raise
            with connection:
                if self._gate.listens_at(self._socket, connection.getsockname()):
                    connection.setsockopt(net.SOL_SOCKET, net.SO_LINGER, _RESET)
                    connection.shutdown(net.SHUT_RDWR)
                    self.cut_off += 1
                    detail = f"over {MAX_BYTES >> 20} MiB waited for consumers, and most for this one"
                    self._throttle.warn("lag", "consumer cut off", detail=detail)
