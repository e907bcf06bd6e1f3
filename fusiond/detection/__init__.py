"""From a lidar's raw returns to segments: ground, background, clusters, boxes and evidence of motion."""

from fusiond.detection.segmenter import Segmenter

__all__ = ["Segmenter"]
