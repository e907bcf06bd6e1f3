"""Starts the daemon and its ROS 2 bridge, and starts either again if it dies.

ros2 launch deploy/fusiond.launch.py config:=mine.toml use_sim_time:=true
"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.substitutions import LaunchConfiguration


def generate_launch_description() -> LaunchDescription:
    config = ["--config", LaunchConfiguration("config")]
    sim_time = ["--ros-args", "-p", ["use_sim_time:=", LaunchConfiguration("use_sim_time")]]
    supervised = {"output": "screen", "respawn": True, "respawn_delay": 2.0}
    return LaunchDescription(
        [
            DeclareLaunchArgument("config", description="as `fusiond init BAG` prints it"),
            DeclareLaunchArgument("use_sim_time", default_value="false"),
            ExecuteProcess(cmd=["fusiond", "run", *config], name="fusiond", **supervised),
            ExecuteProcess(cmd=["fusiond", "ros", *config, *sim_time], name="fusiond_ros", **supervised),
        ]
    )
