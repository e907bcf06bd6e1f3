"""The ROS 2 node."""

import threading
import time
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions

from fusiond import wire
from fusiond.client import Receiver, Sender
from fusiond.config import Config, ConfigError
from fusiond.files.bags import detections, display, poses
from fusiond.files.bags.translator import frame_of
from fusiond.messages import TRACK_ROW
from fusiond.ros import diagnostics
from fusiond.ros.feeder import Feeder

TOPICS = ("columns", "status")  # of the daemon
CHORE_INTERVAL = 0.5  # s between looks for new topics, and between diagnostics
SILENCE = 3.0  # s without a word, after which the daemon is taken to be gone
MARKER_LIFETIME = 10  # s, so that markers do not outlast the bridge
LEAST_INTERVAL = 1 / 30  # s between two pictures

_KNOWN_TYPES = (*detections.READERS, *poses.POSES, *poses.TRANSFORMS, poses.FIX, *poses.HEADINGS)
_SMALL_MESSAGES = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)  # sensor data, deeper
_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_NO_TRACKS = display.columns_of(np.empty(0, TRACK_ROW))


def bridge(config: Config, sender: Sender, receiver: Receiver, ros_arguments: list[str]) -> None:
    """Runs until KeyboardInterrupt."""
    try:
        rclpy.init(args=["fusiond", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise ConfigError(f"ROS does not start: {error}") from None
    try:
        _Bridge(config, sender, receiver).run()
    finally:
        rclpy.shutdown()


class _Bridge:
    """The calling thread feeds the daemon, and another publishes its pictures."""

    def __init__(self, config: Config, sender: Sender, receiver: Receiver) -> None:
        self._node = node = rclpy.create_node("fusiond")
        self._config, self._receiver = config, receiver
        self._feeder = Feeder(config, sender.send, self._warn)
        self._markers = node.create_publisher(_message_class(display.MARKER_ARRAY), display.MARKER_TOPIC, 5)
        self._cloud = node.create_publisher(_message_class(detections.POINT_CLOUD2), display.CLOUD_TOPIC, 5)
        self._diagnostics = node.create_publisher(_message_class(diagnostics.TYPE), diagnostics.TOPIC, 5)
        translator = self._feeder.translator
        self._needed = [*translator.sensors, *filter(None, [translator.heading_topic])]
        self._missing = dict.fromkeys(["/tf_static", "/tf", *self._needed], "")  # with why
        self._status: dict[str, Any] | None = None
        self._class_names: list[str] = []
        self._first_frame = ""
        self._stopping = threading.Event()

    def run(self) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self._node)
        publishing = threading.Thread(target=self._publish_pictures)
        publishing.start()
        self._node.get_logger().info(f"joining {', '.join(self._needed)} to the daemon")
        try:
            due = 0.0
            while publishing.is_alive():
                if time.monotonic() > due:
                    due = time.monotonic() + CHORE_INTERVAL
                    self._subscribe()
                    self._publish_diagnostics()
                executor.spin_once(timeout_sec=0.05)
                self._feeder.pass_on()
            raise RuntimeError("publishing has failed")
        finally:
            self._stopping.set()
            publishing.join()
            self._node.destroy_node()

    def _subscribe(self) -> None:
        """A topic's type is known only once something publishes it."""
        graph = dict(self._node.get_topic_names_and_types()) if self._missing else {}
        for topic, was in list(self._missing.items()):
            try:
                kinds = graph.get(self._node.resolve_topic_name(topic), [])
            except (ValueError, RuntimeError):
                raise ConfigError(f"{topic!r} is not a valid name for a ROS 2 topic") from None
            kind = next((kind for kind in kinds if kind in _KNOWN_TYPES), None)
            why = (
                f"{topic} is a {kinds[0]}, which fusiond does not read"
                if kinds
                else f"nothing publishes {topic}"
            )
            if kind:
                qos = qos_profile_sensor_data if kind in detections.READERS else _SMALL_MESSAGES
                try:
                    take, qos = partial(self._take, topic, kind), _LATCHED if topic == "/tf_static" else qos
                    self._node.create_subscription(_message_class(kind), topic, take, qos)
                    del self._missing[topic]
                    continue
                except ImportError:
                    why = f"{topic} is a {kind}; source a workspace that has {kind.partition('/')[0]}"
            if kinds and why != was:
                self._warn(why)
            self._missing[topic] = why if kinds or topic in self._needed else ""

    def _take(self, topic: str, kind: str, message: Any) -> None:
        if kind in detections.READERS:
            self._first_frame = self._first_frame or frame_of(message)
        self._feeder.take(topic, kind, message, self._now())

    def _publish_diagnostics(self) -> None:
        troubles = [*filter(None, self._missing.values()), *self._feeder.troubles]
        classes = ", ".join(f"{number} {name}" for number, name in enumerate(self._class_names))
        values = {**self._feeder.counts, "classes": classes}
        self._diagnostics.publish(
            diagnostics.diagnostics(display.header(self._now(), ""), self._status, troubles, values)
        )

    def _publish_pictures(self) -> None:
        heard_at, shown = time.monotonic(), None
        while not self._stopping.is_set():
            newest: dict[str, bytes] = {}
            pause = time.monotonic() + LEAST_INTERVAL
            while time.monotonic() < pause and (received := self._receiver.receive_raw(0 if newest else 0.2)):
                newest[received[0]], heard_at = received[1], time.monotonic()
            if "status" in newest:
                self._status = wire.decode_output("status", newest["status"])
            if "columns" in newest:
                picture = wire.decode_output("columns", newest["columns"])
                self._class_names, shown = picture["class_names"], picture["t"]
                tracks = {key: value for key, value in picture.items() if isinstance(value, np.ndarray)}
                self._publish(picture["t"], _NO_TRACKS if picture["stale"] else tracks)
                self._stopping.wait(pause - time.monotonic())
            elif time.monotonic() - heard_at > SILENCE:
                if shown is not None:
                    self._warn(f"no word from the daemon at {self._receiver.endpoint}; waiting for it")
                    self._publish(shown, _NO_TRACKS)
                self._status = shown = None

    def _publish(self, t: float, tracks: display.Tracks) -> None:
        translator = self._feeder.translator
        if self._config.pose_source:
            frame = translator.world or "map"
        else:  # a lone sensor without a mount is its own platform
            mounted = any("mount" in sensor.model_fields_set for sensor in self._config.detectors.values())
            frame = translator.platform or ("" if mounted else self._first_frame) or "base_link"
        head = display.header(t, frame)
        if self._markers.get_subscription_count():
            self._markers.publish(display.markers(head, tracks, self._class_names, MARKER_LIFETIME))
        self._cloud.publish(display.cloud(head, tracks))

    def _now(self) -> float:
        """By /clock, under use_sim_time."""
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def _warn(self, text: str) -> None:
        self._node.get_logger().warning("".join(char if char.isprintable() else "?" for char in text))


def _message_class(kind: str) -> Any:
    package, _, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)
