"""The live bridge between a daemon and a ROS 2 graph. It runs on the user's own rclpy."""
