"""Bounds ZeroMQ's queues in bytes, though it counts them in messages."""

import zmq

QUEUE_BYTES = 32 << 20  # for each peer
MOST_MESSAGES, FEWEST_MESSAGES = 4096, 4


class QueueLimit:
    """Keeps a high-water mark in step with the size of the messages. Call `fit` for one above `largest`."""

    def __init__(self, socket: "zmq.Socket[bytes]", option: int) -> None:
        self._socket, self._option = socket, option
        self.fit(0)

    def fit(self, size: int) -> None:
        self.largest = max(size + size // 4, QUEUE_BYTES // MOST_MESSAGES)
        self._socket.set(self._option, max(QUEUE_BYTES // self.largest, FEWEST_MESSAGES))

    def relax(self) -> None:
        """Forgets large messages by and by. Also reaches new peers, which start with the mark at binding."""
        self.fit(self.largest * 3 // 4)
