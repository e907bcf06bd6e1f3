"""`fusiond demo`: a daemon of its own, a simulated street, a live table and the viewer."""

import argparse
import math
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

import tomli_w

from fusiond import wire
from fusiond.cli import main, options, screen, simulate, view
from fusiond.client import NoDaemon, Receiver, Sender

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
REDRAW_INTERVAL, PRINT_INTERVAL = 0.1, 1.0  # s between tables on a terminal, and elsewhere
MOST_LAG = 0.3  # s
STOP_PATIENCE = 3.0  # s; a daemon that is compiling may be slow to notice SIGTERM


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--duration",
        type=options.positive,
        default=math.inf,
        metavar="S",
        help="stop after this many seconds",
    )
    simulate.add_scene_options(parser, ("objects", "clutter", "moving", "seed"))
    view.add_port(parser)


def run(arguments: argparse.Namespace) -> int:
    street = not simulate.disc_options(arguments)
    scene = simulate.scene_from(arguments, street, start=0.0, **({} if street else {"form": "bins"}))
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fusiond-")))
        # Private endpoints, so that no real consumer is ever given simulated tracks.
        inlet, outlet = f"ipc://{folder}/in", f"ipc://{folder}/out"
        tables = scene.config() | {"input": {"bind": [inlet]}, "output": {"bind": [outlet]}}
        (folder / "config.toml").write_text(tomli_w.dumps(tables))
        viewer_note = _start_viewer(stack, arguments.port, outlet)
        print("Starting the daemon. A first start compiles it, which takes a while.", file=sys.stderr)
        check_daemon = stack.enter_context(_daemon(folder))
        receiver = stack.enter_context(_when_ready(outlet, check_daemon))
        sender = stack.enter_context(Sender(inlet))
        stack.callback(_ignore_signals)

        notes = [viewer_note, f"Health: fusiond status --endpoint {outlet}", "Ctrl-C stops the demo."]
        print(*notes, sep="\n", file=sys.stderr)
        table = _Table(notes)
        started = None
        for at, message in scene.arrivals():
            # A simulator that falls behind, as while it compiles, goes on from there and sends no burst.
            now = time.monotonic()
            started = now - at if started is None or now - started - at > MOST_LAG else started
            while received := receiver.receive_raw(started + at - time.monotonic()):
                table.take(received[1])
            check_daemon()
            sender.send(message)
        sender.flush()
        while received := receiver.receive_raw(0.2):
            table.take(received[1])
        table.show()
    return 0


class _Table:
    """The tracks, redrawn in place on a terminal and printed once a second elsewhere."""

    def __init__(self, notes: list[str]) -> None:
        self._notes, self._due = notes, 0.0
        self._unshown: bytes | None = None

    def take(self, packed: bytes) -> None:
        self._unshown = packed
        if time.monotonic() >= self._due:
            self.show()

    def show(self) -> None:
        if self._unshown is None:
            return
        message, self._unshown = wire.decode_output("tracks", self._unshown), None
        if sys.stdout.isatty():
            room = max(screen.room() - len(self._notes) - 1, 1)
            screen.redraw([*self._notes, "", *screen.track_lines(message, room)])
        else:
            print(*screen.track_lines(message), sep="\n", end="\n\n", flush=True)
        self._due = time.monotonic() + (REDRAW_INTERVAL if sys.stdout.isatty() else PRINT_INTERVAL)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut short the stopping of the daemon."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _interrupt(number: int, frame: FrameType | None) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _start_viewer(stack: ExitStack, port: int | None, outlet: str) -> str:
    """What to tell the user of the page."""
    if not find_spec("aiohttp"):
        return "Viewer: needs the `view` extra (pip install '.[view]' in a checkout)"
    from fusiond.viewer.live_source import LiveSource
    from fusiond.viewer.server import listen, serving

    source = LiveSource("simulated lidar and radar")
    stack.enter_context(source.subscribed(outlet))
    return f"Viewer: {stack.enter_context(serving(source, listen(port)))}"


@contextmanager
def _daemon(folder: Path) -> Iterator[Callable[[], None]]:
    """Runs the daemon. Gives a function that raises NoDaemon if it has stopped."""
    command = [sys.executable, "-c", f"from {__name__} import run_daemon; run_daemon()", str(folder)]
    environment = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}

    def check() -> None:
        if process.poll() is not None:
            last_words = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
            raise NoDaemon(f"the demo's daemon stopped with status {process.returncode}: {last_words}")

    with (folder / "log").open("wb") as log:
        # In a session of its own, so that Ctrl-C does not stop it before the simulator has finished.
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, start_new_session=True
        )
    try:
        yield check
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_PATIENCE)
        process.kill()
        process.communicate()


def run_daemon() -> None:
    """The daemon's process. Its standard input closes when the demo ends, however that comes about."""
    folder = Path(sys.argv[1])

    def end_with_demo() -> None:
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=end_with_demo, daemon=True).start()
    sys.exit(main(["run", "--config", str(folder / "config.toml")]))


def _when_ready(endpoint: str, check_daemon: Callable[[], None]) -> Receiver:
    while True:
        check_daemon()
        with suppress(NoDaemon):
            return Receiver(endpoint, "tracks", wait=1.0)
