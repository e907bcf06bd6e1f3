"""Real fusiond processes on private endpoints."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import tomli_w

from fusiond.client import Receiver, Sender

FUSIOND = (sys.executable, "-m", "fusiond")
PATIENCE = 240  # s; a first start compiles, perhaps on a busy machine


def fusiond(*arguments, **options):
    """Runs a command to its end."""
    command = [*FUSIOND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=60):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def next_fresh(receiver, timeout=60):
    """The next picture that is not stale; on a busy machine a test's own pauses bring stale ones."""
    while (picture := receiver.receive(timeout))["stale"]:
        pass
    return picture


class Daemon:
    """`fusiond run`, ready on entering a `with` block and stopped on leaving it.

    `tables` are its configuration; endpoints that they leave out are private ones.
    """

    def __init__(self, tables=None, *arguments, tcp=False, env=None):
        self.folder = Path(tempfile.mkdtemp(prefix="fusiond-"))  # short, as an ipc path must be
        self.config = self.folder / "fusiond.toml"
        self.input, self.output = (
            f"tcp://127.0.0.1:{free_port()}" if tcp else f"ipc://{self.folder}/{side}"
            for side in ("in", "out")
        )
        self.credentials = None  # used by `sender`, `receiver` and `status`
        self.process = None
        (self.folder / "log").touch()
        self._arguments, self._env = arguments, env or {}
        self.configure(tables or {})

    def configure(self, tables):
        """Writes the configuration file."""
        tables = dict(tables)
        tables["input"] = {"bind": [self.input], **tables.get("input", {})}
        tables["output"] = {"bind": [self.output], **tables.get("output", {})}
        self.config.write_text(tomli_w.dumps(tables))

    def launch(self):
        """Starts it without waiting."""
        with (self.folder / "log").open("wb") as log:
            command = [*FUSIOND, "run", "--config", self.config, *self._arguments]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | self._env)
        return self

    def start(self):
        self.launch().wait_for_log("ready", PATIENCE)
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def reload(self, tables=None):
        """Sends SIGHUP, and returns the log line that answers it."""
        if tables is not None:
            self.configure(tables)
        before = len(self.logs("reloaded", "reload refused"))
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.logs("reloaded", "reload refused")[before:])[0]

    def logs(self, *events):
        """The log lines so far: all, or those of the given events."""
        lines = (self.folder / "log").read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if not events or entry["event"] in events]

    def wait_for_log(self, event, timeout=60):
        wait_until(lambda: self.logs(event) or self.process.poll() is not None, timeout)
        assert self.logs(event), (self.folder / "log").read_text()
        return self.logs(event)[0]

    def megabytes(self, field):
        """A memory figure of /proc/PID/status."""
        kibibytes = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]
        return int(kibibytes) * 1024 / 1e6

    def sender(self, **options):
        return Sender(self.input, **{"credentials": self.credentials, "wait": 60} | options)

    def receiver(self, topics="tracks", **options):
        return Receiver(self.output, topics, **{"credentials": self.credentials, "wait": 60} | options)

    def send(self, messages):
        """Returns when the daemon has dealt with them all."""
        with self.sender(paced=True) as sender:
            for message in messages:
                sender.send(message)
            sender.flush()

    def status(self, condition=lambda status: True, timeout=60):
        """The first status from now on that meets `condition`."""
        deadline = time.monotonic() + timeout
        with self.receiver("status") as receiver:
            while not condition(status := receiver.receive(timeout)):
                assert time.monotonic() < deadline, status
        return status

    def running(self):
        """For a `with` block that only cleans up after it."""
        cleanup = ExitStack()
        cleanup.push(self)
        return cleanup

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__(*sys.exc_info())
            raise

    def __exit__(self, *exception):
        status = None
        if self.process:
            status = self.stop()
            if exception and exception[0]:
                print((self.folder / "log").read_text()[-5000:])
        shutil.rmtree(self.folder)
        assert status not in (-signal.SIGSEGV, -signal.SIGABRT), "the daemon crashed"
