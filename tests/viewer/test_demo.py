import os
import re
import select
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.processes import FUSIOND, PATIENCE


@contextmanager
def demo(*arguments, program=FUSIOND):
    """Runs it in a process group of its own, which must be empty once it has ended."""
    command = [*program, "demo", "--port", "0", *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
            process.wait(PATIENCE)
            with pytest.raises(ProcessLookupError):
                os.killpg(process.pid, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def await_line(stream, pattern):
    return next(match for line in stream if (match := re.search(pattern, line)))


def test_two_run_side_by_side_serve_their_pages_and_stop_on_a_signal():
    with demo() as first, demo("--moving", "--objects", "20") as second:
        for process in (first, second):
            url = await_line(process.stderr, r"Viewer: (\S+)")[1]
            outlet = await_line(process.stderr, r"ipc://(\S+)")[1]
            assert b"<canvas" in urllib.request.urlopen(url).read()
            await_line(process.stdout, r"tracks (1[5-9]|[2-9]\d) ")
        first.terminate()
        os.killpg(second.pid, signal.SIGINT)  # as Ctrl-C does
        for process in (first, second):
            assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
            assert process.returncode == 0
        assert not os.path.exists(os.path.dirname(outlet))


def test_it_ends_by_itself_and_needs_no_extra():
    bare = "import sys; sys.modules['aiohttp'] = None; from fusiond.cli import main; sys.exit(main())"
    with demo("--duration", "1", "--objects", "5", program=(sys.executable, "-c", bare)) as process:
        tables, notes = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0
    assert "`view` extra" in notes
    assert "\x1b" not in tables
    assert re.findall(r"^t (\S+) +tracks [3-6] ", tables, re.MULTILINE)[-1] == "0.935"


def test_its_daemon_does_not_outlive_a_sigkill():
    command = [*FUSIOND, "demo", "--port", "0", "--objects", "1"]
    with subprocess.Popen(command, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            outlet = await_line(process.stderr, r"ipc://(\S+)")[1]
            (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            daemon = os.pidfd_open(int(child))
        finally:
            process.kill()
    ended, _, _ = select.select([daemon], [], [], 60)
    if not ended:
        signal.pidfd_send_signal(daemon, signal.SIGKILL)
    os.close(daemon)
    assert ended
    assert not os.path.exists(os.path.dirname(outlet))
