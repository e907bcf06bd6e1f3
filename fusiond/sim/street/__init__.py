"""A street in three dimensions, as lidars, laser scanners and radars see it.

street = Street(seed=1, moving=True, sensors={"roof": Lidar(beams=64, z=2.0), "front": Radar(x=2.4)})
tracker = fusiond.Tracker(street.config())
frames = [tracker.step(message) for message in street.messages()]
"""

from fusiond.sim.street.scene import Street
from fusiond.sim.street.sensors import Laser, Lidar, Radar

__all__ = ["Laser", "Lidar", "Radar", "Street"]
