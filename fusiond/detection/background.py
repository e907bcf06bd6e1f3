"""What a fixed sensor always sees: for each pixel, the farthest return that lasts."""

import numpy as np

from fusiond.detection.free_space import RANGE_NOISE, nearest_return
from fusiond.detection.tables import NO_RETURN, PER_METRE
from fusiond.jit import Record, Table

f32 = np.float32

SETTLING = 2.0  # s after the start in which a surface that seldom answers may still show itself
UNCOVERED = 0.3  # s for which a farther return must last; a single one may be a reflection
VANISHED = 3.0  # s without any return, after which the surface has gone
ABSORBED = 300.0  # s; longer than any wait at a traffic light


def learn_background(image: Table, background: Table, timers: Table, elapsed: float, age: float) -> None:
    """Takes in one range image. All three arrays are flat.

    A timer counts up while its pixel sees past the background, and down while something stands before it.
    """
    step, settling = f32(elapsed), age < SETTLING
    for n in range(len(image)):
        seen, known, timer = f32(image[n]), f32(background[n]), timers[n]
        margin = f32(2 * RANGE_NOISE * PER_METRE) + f32(0.01) * known
        farther, nearer = seen > known + margin, seen < known - margin
        timer = max(timer, f32(0)) + step if farther else min(timer, f32(0)) - step if nearer else f32(0)
        patience = f32(VANISHED) if seen >= f32(NO_RETURN) else f32(UNCOVERED)
        adopt = (timer > patience) | (timer < f32(-ABSORBED)) | (settling & (known >= f32(NO_RETURN)))
        background[n] = image[n] if adopt else background[n]
        timers[n] = f32(0) if adopt else timer


def mark_background(hits: Table, background: Table, view: Record) -> None:
    """Marks the hits that do not stand clear in front of the background."""
    for hit in hits:
        pixel = nearest_return(background, hit.x, hit.y, hit.high, 0.0, view[0].column_step)
        hit.background = pixel / PER_METRE < hit.range + 2 * RANGE_NOISE + 0.01 * hit.range
