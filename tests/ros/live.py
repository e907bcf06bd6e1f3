"""A robot, the bridge, the daemon and a subscriber on real rclpy. test_bridge.py runs it in isolation."""

import cmath
import math
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from tests.processes import FUSIOND, Daemon

MOUNT, RADIUS, BEAMS = 0.4, 0.2, 720
SENSORS = {
    "laser": {"kind": "lidar", "reports": "points", "topic": "/scan", "mount": {"x": MOUNT}},
    "ego": {"kind": "pose", "topic": "/odom"},
}


def simulated_time():
    """Far from the wall clock, and the same in every process."""
    return 1000 + time.monotonic()


def walkers(t):
    return [centre + cmath.rect(1.5, 0.6 * t) for centre in (25 + 10j, 20 + 15j)]


def robot(t):
    return 20 + 10j + cmath.rect(1.0, 0.3 * t), 0.3 * t + math.pi / 2


def ranges(t):
    place, yaw = robot(t)
    beams = np.exp(1j * (yaw - math.pi + np.arange(BEAMS) * math.tau / BEAMS))
    local = (np.array(walkers(t))[:, None] - place - cmath.rect(MOUNT, yaw)) / beams
    depth = np.sqrt(np.maximum(RADIUS**2 - local.imag**2, 0))
    return np.where((depth > 0) & (local.real > 0), local.real - depth, np.inf).min(axis=0)


def publish():
    node = rclpy.create_node("robot")
    kinds = {"/clock": Clock, "/odom": Odometry, "/scan": LaserScan}
    clock, poses, scans = (
        node.create_publisher(kind, x, qos_profile_sensor_data) for x, kind in kinds.items()
    )
    while True:
        t, odometry = simulated_time(), Odometry(child_frame_id="base_link")
        scan = LaserScan(angle_min=-math.pi, angle_increment=math.tau / BEAMS, range_min=0.1, range_max=20.0)
        odometry.header.stamp = scan.header.stamp = stamp = Time(seconds=t).to_msg()
        odometry.header.frame_id, scan.header.frame_id, scan.ranges = "odom", "laser", ranges(t).tolist()
        (place, yaw), pose, twist = robot(t), odometry.pose.pose, odometry.twist.twist
        pose.position.x, pose.position.y, twist.linear.x, twist.angular.z = place.real, place.imag, 0.3, 0.3
        pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        clock.publish(Clock(clock=stamp))
        poses.publish(odometry)
        scans.publish(scan)
        time.sleep(0.1)


def seconds(header):
    return Time.from_msg(header.stamp).nanoseconds / 1e9


def shows_the_walkers(array):
    boxes = [marker for marker in array.markers if marker.type == Marker.CUBE and marker.action == Marker.ADD]
    if len(boxes) != 2 or boxes[0].header.frame_id != "odom":
        return False
    places = np.array([complex(box.pose.position.x, box.pose.position.y) for box in boxes])
    return all(abs(places - walker).min() < 0.35 for walker in walkers(seconds(boxes[0].header)))


def levels(array):
    return {status.name: status.level for status in array.status}


def watch():
    node, heard = rclpy.create_node("watcher"), []
    kinds = {"/fusiond/markers": MarkerArray, "/fusiond/tracks": PointCloud2, "/diagnostics": DiagnosticArray}
    for topic, kind in kinds.items():
        node.create_subscription(kind, topic, heard.append, 5)

    def expect(what, kind, condition):
        """Waits for a message from now on, by the clock of the robot."""
        deadline = time.monotonic() + 100
        while not any(isinstance(message, kind) and condition(message) for message in heard):
            assert time.monotonic() < deadline, f"not seen: {what}"
            heard.clear()
            rclpy.spin_once(node, timeout_sec=0.5)
        heard.clear()
        print(what, flush=True)

    def expect_walkers(when):
        since = simulated_time()
        expect(
            f"markers {when}",
            MarkerArray,
            lambda x: shows_the_walkers(x) and seconds(x.markers[0].header) > since,
        )

    daemon = Daemon({"sensors": SENSORS})
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.kill)
            return process

        bridging = *FUSIOND, "ros", "--config", daemon.config, "--ros-args", "-p", "use_sim_time:=true"
        publishing = sys.executable, "-m", "tests.ros.live", "publish"
        bridge = start(*bridging)
        expect("a missing topic", DiagnosticArray, lambda x: "nothing publishes /scan" in x.status[0].message)
        publisher = start(*publishing)
        stack.enter_context(daemon)
        expect_walkers("at first")
        expect("a point for each", PointCloud2, lambda x: x.width == 2 and "vx" in [f.name for f in x.fields])
        expect(
            "health, on the simulated clock",
            DiagnosticArray,
            lambda x: "fusiond: sensor laser" in levels(x) and abs(seconds(x.header) - simulated_time()) < 60,
        )

        daemon.stop(signal.SIGKILL)
        expect("no markers without the daemon", MarkerArray, lambda x: len(x.markers) == 1)
        expect("an error", DiagnosticArray, lambda x: levels(x)["fusiond: daemon"] == DiagnosticStatus.ERROR)
        daemon.start()
        expect_walkers("after the daemon's restart")

        publisher.kill()
        start(*publishing)
        publisher.wait()
        expect_walkers("after the robot's restart")

        bridge.terminate()
        assert bridge.wait(60) == 0
        start(*bridging)
        expect_walkers("after the bridge's restart")
        assert daemon.process.poll() is None


if __name__ == "__main__":
    assert subprocess.check_output(["ip", "-o", "link", "show", "up"]).count(b"\n") == 1, "not isolated"
    rclpy.init(args=[])
    (publish if sys.argv[1:] == ["publish"] else watch)()
