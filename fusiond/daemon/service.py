"""The daemon's life: start, chores, reload and stop."""

import gc
import os
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fusiond
from fusiond.config import Config, ConfigError, load_config
from fusiond.config.service import ServiceConfig
from fusiond.daemon.access import Gate, Keyring
from fusiond.daemon.inlet import Inlet
from fusiond.daemon.logs import log, logging_to_stderr
from fusiond.daemon.loop import Loop
from fusiond.daemon.outlet import Outlet
from fusiond.daemon.recorder import Recorder
from fusiond.daemon.status import Reporter
from fusiond.daemon.systemd import Notifier

if TYPE_CHECKING:
    from fusiond.daemon.metrics import Metrics
    from fusiond.tracker import Tracker

STATUS_INTERVAL = 1.0  # s
RELOADABLE = {("input", "max_wait"), ("security", "allowed_clients")}  # of the daemon's own tables
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_RESTARTED = "FUSIOND_RESTARTED"


def serve(config_path: Path | None, record_to: Path | None = None, command: Sequence[str] = ()) -> None:
    """Runs the daemon until SIGTERM or SIGINT. Must be called from the main thread.

    A process that has compiled the engine keeps the compiler's memory, as much again as the daemon needs.
    So it then replaces itself with `command`, if given, which loads the engine from the cache.
    """
    readable_twice = config_path is None or config_path.is_file()
    may_restart = bool(command) and readable_twice and not os.environ.get(_RESTARTED)
    try:
        with logging_to_stderr(), ExitStack() as cleanup:
            _Service(config_path, record_to, may_restart, cleanup).run()
    except _Compiled:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # they wait for the new process's handlers
        os.execve(command[0], [*command], os.environ | {_RESTARTED: "1"})


class _Compiled(Exception):
    """The engine has just been compiled into the cache."""


class _Service:
    def __init__(
        self, config_path: Path | None, record_to: Path | None, may_restart: bool, cleanup: ExitStack
    ) -> None:
        self._path, self._folder = config_path, config_path.parent if config_path else Path()
        self._notifier = Notifier()
        self._starting, self._stop_asked, self._reload_asked = True, False, False
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        config = load_config(config_path)
        keyring = Keyring(config.security, self._folder)
        self._metrics: Metrics | None = None
        if config.metrics.enabled:
            from fusiond.daemon import metrics

            self._metrics = metrics.Metrics(config.metrics, cleanup)
        self._tracker = tracker = self._load_engine(config, may_restart)
        self._starting = False
        # Sockets open last, so that one which answers belongs to a daemon that is ready.
        self._gate = Gate(config.security, keyring, cleanup)
        takes_clouds = any(sensor.reports == "points" for sensor in config.detectors.values())
        self._inlet = Inlet(config.input, self._gate, takes_clouds)
        self._outlet = Outlet(config.output, self._gate)
        self._recorder = None
        if directory := record_to or (config.record.directory and self._folder / config.record.directory):
            self._recorder = Recorder(directory, config, tracker.epoch)
            cleanup.callback(self._recorder.close)
        self._loop = Loop(tracker, self._inlet, self._outlet, self._recorder)
        self._loop.backlog.configure(config.sensors, config.pose_source, config.input.max_wait)
        self._reporter = Reporter(tracker, self._loop, self._recorder, time.monotonic())
        self._status_due = 0.0
        self._reload_refused: str | None = None

    def run(self) -> None:
        # What exists now stays for good, and the loop makes next to no cycles: keep the collector out of it.
        gc.freeze()
        gc.set_threshold(50_000, 10, 100)
        gc.enable()
        config = self._tracker.config
        sockets = {"input": [*config.input.bind, *config.input.connect], "output": [*config.output.bind]}
        log.info("ready", **sockets, sensors=[*config.sensors], epoch=self._tracker.epoch)
        self._notifier.ready()
        self._loop.run(self._chores)
        self._notifier.stopping()
        status = self._reporter.status(time.monotonic())
        log.info(
            "stopped", **{key: status[key] for key in ("received", "fused", "refused", "shed", "backlog")}
        )

    def _load_engine(self, config: Config, may_restart: bool) -> "Tracker":
        from fusiond.jit import cache_root

        announced = False

        def on_compile() -> None:
            nonlocal announced
            if not announced:
                announced = True
                gc.enable()
                log.info("compiling", detail="about half a minute, once; later starts use the cache")
                self._notifier.status("compiling")

        tracker = fusiond.Tracker(config, epoch=time.time_ns() // 1_000_000, on_compile=on_compile)
        if announced and may_restart and os.access(cache_root(), os.W_OK):
            raise _Compiled
        return tracker

    def _on_signal(self, number: int, frame: Any) -> None:
        if number == signal.SIGHUP:
            self._reload_asked = True
        elif self._starting:  # nothing is open yet, and the compiler would swallow an exception
            os._exit(0)
        else:
            self._stop_asked = True

    def _chores(self, now: float) -> bool:
        self._notifier.feed_watchdog(now)
        self._reporter.log_events(now)
        self._inlet.dialer.tend(now)
        if self._recorder:
            self._recorder.flush(self._tracker.epoch)
        if self._reload_asked:
            self._reload_asked = False
            self._notifier.reloading()
            self._reporter.status(now)  # takes the last totals of any sensor that is about to go
            self._reload()
            self._notifier.ready()
        if now >= self._status_due:
            self._status_due = max(self._status_due + STATUS_INTERVAL, now + STATUS_INTERVAL / 2)
            self._outlet.laggards.note_arrivals()
            if self._recorder:
                self._recorder.tend(now)
            self._publish_status(now)
        elif self._outlet.status_requested:
            self._publish_status(now)
        return not self._stop_asked

    def _publish_status(self, now: float) -> None:
        self._outlet.status_requested = False
        status = self._reporter.status(now)
        status |= {"turned_away": self._gate.turned_away, "disconnects": self._inlet.dialer.disconnects}
        status["consumers_cut_off"] = self._outlet.laggards.cut_off
        status["stale"] = not self._loop.picture or self._loop.picture.stale
        status["reload_refused"] = self._reload_refused
        self._outlet.publish(b"status", status)
        notes = [f"reload refused: {self._reload_refused}"] if self._reload_refused else []
        self._notifier.status(
            "; ".join(note.split(";")[0] for note in notes + status["problems"]) or "healthy"
        )
        if self._metrics:
            self._metrics.status = status

    def _reload(self) -> None:
        try:
            config = load_config(self._path)
            keyring = Keyring(config.security, self._folder)
            rekeyed = keyring.pair != self._gate.keyring.pair
            if key := _needs_restart(self._tracker.config, config) or (rekeyed and "security.secret_key"):
                raise ConfigError(f"{key}: this change needs a restart")
            self._tracker.reconfigure(config)
        except ConfigError as error:
            self._reload_refused = f"{error}; the old settings stay"
            log.error("reload refused", detail=self._reload_refused)
            return
        self._reload_refused = None
        removed, self._gate.keyring = self._gate.keyring.allowed - keyring.allowed, keyring
        if removed:
            self._gate.hang_up()
            self._inlet.dialer.reconnect()
            detail = "all connections were cut; clients that are still allowed connect again"
            log.warning("keys removed", keys=sorted(key.decode() for key in removed), detail=detail)
        self._loop.backlog.configure(config.sensors, config.pose_source, config.input.max_wait)
        if self._recorder:
            self._recorder.add_config(config)
        log.info("reloaded", sensors=[*config.sensors])


def _needs_restart(old: Config, new: Config) -> str | None:
    """The first key of the daemon's own tables that differs and cannot change while it runs."""
    for table in ServiceConfig.model_fields:
        for key, value in getattr(old, table):
            if value != getattr(getattr(new, table), key) and (table, key) not in RELOADABLE:
                return f"{table}.{key}"
    return None
