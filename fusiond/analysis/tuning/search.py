"""With truth: searches the settings that trade missed tracks against false ones."""

from collections.abc import Iterator

import numpy as np

from fusiond.analysis.tuning.checking import Truth
from fusiond.analysis.tuning.findings import Finding
from fusiond.analysis.tuning.sample import Sample
from fusiond.analysis.tuning.settings import Key, process_noise_key, replaced, value_of
from fusiond.config import Config

WORTHWHILE = 0.97  # the share of the errors that may remain, for a value to be proposed
SCORE_QUANTILES = (0.1, 0.25, 0.4, 0.55, 0.7, 0.85)
CHOICES = {
    ("tracker", "confirm_existence"): (0.5, 0.9, 0.99, 0.9999),
    ("tracker", "publish_existence"): (0.2, 0.5, 0.8),
}


def choices(sample: Sample, config: Config) -> Iterator[tuple[Key, list[float]]]:
    for name, stream in sample.streams.items():
        if len(np.unique(scores := stream.score[np.isfinite(stream.score)])) > len(SCORE_QUANTILES):
            yield (
                ("sensors", name, "neutral_score"),
                [float(f"{it:.3g}") for it in np.quantile(scores, SCORE_QUANTILES)],
            )
    if not config.tracker.single_object:
        yield from ((key, list(values)) for key, values in CHOICES.items())
    key = process_noise_key(config)
    yield key, [float(f"{value_of(config, key) * factor:.2g}") for factor in (0.3, 3.0)]


def best_of(
    sample: Sample, truth: Truth, span: tuple[float, float], config: Config, key: Key, values: list[float]
) -> Finding | None:
    """The value with the fewest errors, if those are clearly fewer than `config` has."""

    def errors(value: float | None) -> float:
        return float(truth.losses(list(sample.pictures(replaced(config, key, value))), *span)[0].sum())

    old = value_of(config, key)
    before, (after, best) = errors(old), min((errors(value), value) for value in values if value != old)
    if after >= WORTHWHILE * before:
        return None
    return Finding(
        key,
        value_of(sample.config, key),
        best,
        note=f"{1 - after / before:.0%} fewer errors where it was fitted",
    )
