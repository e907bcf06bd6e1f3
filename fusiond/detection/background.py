"""What a fixed sensor always sees: for each pixel, the farthest return that lasts."""

from fusiond.detection.free_space import RANGE_NOISE
from fusiond.detection.projection import f32, u32
from fusiond.detection.tables import BACKGROUND, FOREGROUND, NO_RETURN, PER_METRE
from fusiond.jit import Table, inline

SLANT = 0.01  # of the range: how much it varies within a pixel on a slanting surface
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
        margin = f32(2 * RANGE_NOISE * PER_METRE) + f32(SLANT) * known
        farther, nearer = seen > known + margin, seen < known - margin
        timer = max(timer, f32(0)) + step if farther else min(timer, f32(0)) - step if nearer else f32(0)
        patience = f32(VANISHED) if seen >= f32(NO_RETURN) else f32(UNCOVERED)
        adopt = (timer > patience) | (timer < f32(-ABSORBED)) | (settling & (known >= f32(NO_RETURN)))
        background[n] = image[n] if adopt else background[n]
        timers[n] = f32(0) if adopt else timer


@inline
def _is_near(background: Table, row: int, column: int, distance: float, margin: float) -> bool:
    near = False
    for beside in range(column - 1, column + 2):
        near |= abs(f32(background[u32(row), u32(beside & (background.shape[1] - 1))]) - distance) < margin
    return near


def mark_background(hits: Table, background: Table) -> None:
    """Marks the hits that do not stand clear in front of the background. Beams stray by up to a pixel."""
    for hit in hits:
        known, distance = background[hit.row, u32(hit.column)], hit.range * f32(PER_METRE)
        margin = f32(2 * RANGE_NOISE * PER_METRE) + f32(2 * SLANT) * distance
        behind = known < distance + margin
        if not behind:
            stray = 1 if known >= NO_RETURN else 0
            for row in range(max(hit.row - stray, 0), min(hit.row + stray + 1, len(background))):
                behind |= _is_near(background, row, hit.column, distance, margin)
        hit.layer = BACKGROUND if behind else FOREGROUND
