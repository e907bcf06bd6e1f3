"""Seeded scenes of traffic, with their truth. They share no model code with the filters.

scene = Scene(seed=1, objects=100, duration=10)
tracker = fusiond.Tracker(scene.config())
frames = [tracker.step(message) for message in scene.messages()]
"""

from fusiond.sim.scene import Scene

__all__ = ["Scene"]
