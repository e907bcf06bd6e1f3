"""What innovations say of a sensor's noise: the sums for its health, and how far it exceeds its `std`."""

import math

from fusiond.jit import Record, inline
from fusiond.tracking.likelihood import Innovation, distance_of

MAX_NIS = 25.0  # per dimension, so that one outlier does not decide a sensor's health
PRIOR_INNOVATIONS, REMEMBERED_INNOVATIONS = 10.0, 300.0  # the first is what the configured noise is worth
MOST_INFLATION = 25.0  # times the configured variance
LEARNT_NIS = 4.0  # the most that one innovation teaches
STILL = 0.1  # probability of moving


@inline
def count_innovation(sensor: Record, memory: Record, y: Innovation, third: float, inflation: float) -> None:
    """Sums innovations as the configured noise would have them. `third` is that column's, in deviations."""
    memory.innovations += 1.0
    memory.nis_sum += min((inflation * distance_of(y) + third * third) / sensor.size, MAX_NIS)
    memory.bias_sum[0] += y.y0 * math.sqrt(inflation / y.S[0])
    memory.bias_sum[1] += y.y1 * math.sqrt(inflation / y.S[2])
    memory.bias_sum[2] += third


@inline
def learn(memory: Record, grade: int, track: Record, view: Record, y: Innovation) -> None:
    """An object that stands still shows the sensor's noise best, as no process noise hides it."""
    share, distance = 0.5 * (y.R[0] / y.S[0] + y.R[2] / y.S[2]), distance_of(y)  # of S, that is the sensor's
    if track.moving < STILL:
        share = 1.0 / (1.0 + track.still_variance * (view.h00**2 + view.h01**2) / y.R[0])
        distance = share * ((y.y0 - view.still0) ** 2 / y.R[0] + (y.y1 - view.still1) ** 2 / y.R[2])
    memory.noise_counts[grade] = min(memory.noise_counts[grade] + share * share, REMEMBERED_INNOVATIONS)
    step = share * (min(0.5 * distance, LEARNT_NIS) - 1.0) / (memory.noise_counts[grade] + PRIOR_INNOVATIONS)
    inflation = (1.0 + memory.noise_scales[grade]) * (1.0 + step)
    memory.noise_scales[grade] = min(max(inflation, 1.0), MOST_INFLATION) - 1.0
