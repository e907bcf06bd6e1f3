"""`fusiond ros`: joins a running daemon to a ROS 2 graph, both ways."""

import argparse
import signal
import sys
from contextlib import suppress
from importlib import import_module

from fusiond.cli import options

_ROS_MODULES = ("rclpy.node", "sensor_msgs.msg", "visualization_msgs.msg", "diagnostic_msgs.msg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    group = parser.add_argument_group("reaching the daemon")
    for side in ("input", "output"):
        help = f"its {side} socket (default: the configuration's first)"
        group.add_argument(f"--{side}", metavar="ENDPOINT", help=help)
    options.add_keys(group)
    parser.add_argument(
        "--ros-args",
        nargs=argparse.REMAINDER,
        default=[],
        help="all that follows is ROS's own, such as -p use_sim_time:=true or -r /fusiond/markers:=/markers",
    )


def run(arguments: argparse.Namespace) -> int:
    from fusiond.client import Receiver, Sender
    from fusiond.config import ConfigError, load_config

    try:
        for name in _ROS_MODULES:
            import_module(name)
    except ImportError as error:
        raise ConfigError(
            f"this needs ROS 2 ({str(error).splitlines()[0]}): run `source /opt/ros/DISTRO/setup.bash` first,"
            f" and install fusiond for ROS's own Python; this one is {sys.version.split()[0]}"
        ) from None
    from fusiond.ros.node import TOPICS, bridge

    config = load_config(arguments.config)
    if not any(sensor.topic for sensor in config.sensors.values()):
        raise ConfigError(
            "no sensor has a `topic`: give the daemon's configuration with --config;"
            " `fusiond init BAG` writes one from a short recording"
        )
    inlet, credentials = options.connection(
        argparse.Namespace(**vars(arguments), endpoint=arguments.input), "input"
    )
    outlet, _ = options.connection(argparse.Namespace(**vars(arguments), endpoint=arguments.output), "output")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        Sender(inlet, credentials=credentials, wait=0) as sender,
        Receiver(outlet, TOPICS, credentials=credentials, wait=0) as receiver,
    ):
        bridge(config, sender, receiver, ["--ros-args", *arguments.ros_args])
    return 0
