"""What both ends of a socket agree on. docs/protocol.md describes it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import zmq

VERSION = 1
DEFAULT_INPUT = "tcp://127.0.0.1:5570"
DEFAULT_OUTPUT = "tcp://127.0.0.1:5571"
TOPICS = ("tracks", "columns", "predicted", "detections", "returns", "status")
MAX_MESSAGE_BYTES = 64 << 20
MAX_PLAIN_BYTES = 4 << 20  # of a message's values other than bins, each of which becomes a Python object
MAX_NESTED = 200_000  # lists, maps and extension values in one message
LARGE_BYTES = 64 << 10  # from here on a message is not copied, where that can be helped
MOST_RETURNS = 20_000  # in one message of the topic `returns`

# Frames of senders and consumers that wait for the daemon.
PACED = b"\xc1paced"  # 0xc1 is in neither UTF-8 nor msgpack, so no other topic or message starts so
RECEIPT = b"\xc1receipt"
GREETING = b"\xc1fusiond"  # a subscription, by which a sender knows that receipts will come
NEWEST = b"newest "  # starts a subscription that asks for a topic's last message
PACED_WINDOW = 32  # messages such a sender may have under way

Body = bytes | memoryview


def notice_dead_links(socket: "zmq.Socket[bytes]") -> None:
    """Makes a TCP connection end about 10 s after its peer lost power or its cable."""
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 4  # s
    socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 2, 3
    socket.tcp_maxrt = 10_000  # ms; TCP sends no keepalive while data is unacknowledged


def reachable(endpoint: str) -> str:
    """Where a client on the same machine finds a socket bound to `endpoint`."""
    for anywhere, here in (
        ("*", "127.0.0.1"),
        ("0.0.0.0", "127.0.0.1"),
        ("lo", "127.0.0.1"),
        ("[::]", "[::1]"),
    ):
        endpoint = endpoint.replace(f"tcp://{anywhere}:", f"tcp://{here}:")
    return endpoint
