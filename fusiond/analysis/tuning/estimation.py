"""Estimates the settings of sensors that report objects, from the objects that they follow.

Each sensor is first tracked alone, then laid over the tracks of those before it. With all of them roughly
right, the engine's tracks say which detections belong together, and the likelihood of those is maximised.
"""

from typing import NamedTuple

from fusiond.analysis.tuning.alignment import align
from fusiond.analysis.tuning.chains import Chains
from fusiond.analysis.tuning.coverage import fit_field_of_view
from fusiond.analysis.tuning.findings import Finding, applied, differences, judge, measured
from fusiond.analysis.tuning.fitting import Fit, fit
from fusiond.analysis.tuning.likelihood import Likelihood
from fusiond.analysis.tuning.rates import detection_rates
from fusiond.analysis.tuning.sample import Sample
from fusiond.analysis.tuning.scores import fit_neutral_score
from fusiond.analysis.tuning.settings import (
    Key,
    noise_keys,
    placement_keys,
    process_noise_key,
    replaced,
    value_of,
)
from fusiond.analysis.tuning.survey import (
    MIN_HITS,
    SURVEY_DETECTIONS,
    is_mirrored,
    sensor_noise_keys,
    settle,
    survey,
)
from fusiond.analysis.tuning.trajectories import follow
from fusiond.config import Config

AGREES = 2.0  # standard errors within which an estimate leaves the configured value alone
_DENSITY = "filter", "accel_density"
_JERK = "filter", "acceleration", "density"


class Estimates(NamedTuple):
    findings: list[Finding]  # beside the sample's configuration
    reference: str  # the sensor that the others' mounts and clocks are relative to
    detections: int  # that the fit rests on


def estimate(sample: Sample) -> Estimates | None:
    """None if the detections form no tracks."""
    if not sample.streams:
        return None
    original, sample = sample.config, sample._replace(config=_with_continuous_noise(sample))
    alone = {name: chains for name in sample.streams if (chains := survey(sample, name))}
    if not alone:
        return None
    sample, placed = _brought_together(sample, alone)
    keys = [*sensor_noise_keys(sample), *(key for name in placed[1:] for key in placement_keys(name))]
    chains = settle(
        sample, lambda found: _concluded(Likelihood(found), found.sample.config, original, keys)[0]
    )
    if chains.size < MIN_HITS:
        return None
    findings = [
        it.rejected("it agrees with what is configured") if _agrees(it) else it
        for it in _findings(chains, original, keys, placed)
    ]
    return Estimates(findings, placed[0], chains.size)


def _agrees(finding: Finding) -> bool:
    _, old, new, error, *_ = finding
    return error is not None and old is not None and abs(new - old) <= AGREES * error


def _with_continuous_noise(sample: Sample) -> Config:
    """Acceleration held over each step would favour whichever clock offset makes the steps even."""
    config = sample.config
    if not config.filter.accel_std:
        return config
    step = min(float(s.t[-1] - s.t[0]) / len(set(s.sweeps.tolist())) for s in sample.streams.values())
    config = replaced(config, _DENSITY, min(max(config.filter.accel_std**2 * step, 0.01), 1e4))
    return replaced(config, ("filter", "accel_std"), None)


def _brought_together(sample: Sample, alone: dict[str, Chains]) -> tuple[Sample, list[str]]:
    """The sample with each sensor roughly right, and the sensors that share objects, the reference first."""
    reference, config = next(iter(alone)), sample.config
    for name, chains in alone.items():
        config = replaced(config, ("sensors", name), chains.sample.config.sensors[name])
    config = replaced(config, _DENSITY, value_of(alone[reference].sample.config, _DENSITY))
    tracks = alone[reference].trajectories
    if is_mirrored(alone[reference], reference):
        config = replaced(
            config, ("sensors", reference, "mirrored"), not config.detectors[reference].mirrored
        )
        tracks = follow(alone[reference].sample._replace(config=config))
    placed, lag = [reference], config.sensors[reference].time_offset + sample.streams[reference].lead
    # The second round is for sensors that overlap only with a later one, or only later in the file.
    for _ in range(2):
        for name in [name for name in sample.streams if name not in placed]:
            stream = sample.streams[name].first(SURVEY_DETECTIONS)
            if sensor := align(tracks, sample.platform, stream, config.detectors[name], alone.get(name), lag):
                config = replaced(config, ("sensors", name), sensor)
                placed.append(name)
        if len(placed) == len(sample.streams):
            break
        tracks = follow(sample.only({name: sample.streams[name] for name in placed})._replace(config=config))
    streams = {name: stream for name, stream in sample.streams.items() if name in alone or name in placed}
    return sample.only(streams)._replace(config=config), placed


def _concluded(
    likelihood: Likelihood, config: Config, original: Config, keys: list[Key]
) -> tuple[Config, dict[Key, Finding]]:
    """Fits the settings, puts back those that the data does not determine, and fits the rest without them."""
    motion = [_DENSITY, _JERK] if likelihood.manoeuvres else [_DENSITY]
    fitted = fit(likelihood, config, [*keys, *motion])
    findings = {key: judge(key, original, fitted) for key in keys}
    config = fitted.config
    if undetermined := [key for key in keys if findings[key].new is None]:
        for key in undetermined:
            config = replaced(config, key, value_of(original, key))
        free = [key for key in keys if key not in undetermined]
        config, errors = fit(likelihood, config, [*free, *motion])
        errors = {key: max(errors[key], fitted.errors[key]) for key in free}
        findings |= {key: judge(key, original, Fit(config, errors)) for key in free}
    return config, findings


def _process_noise(chains: Chains, config: Config, original: Config) -> Finding:
    """What suits the configured filter, given the sensors of `config`."""
    key = process_noise_key(original)
    if original.filter.kind == "imm" or original.filter.motion != "constant_velocity":
        return Finding(key, value_of(original, key), None, note="fitted for constant velocity only")
    return judge(
        key, original, fit(Likelihood(chains), replaced(config, ("filter",), original.filter), [key])
    )


def _findings(chains: Chains, original: Config, keys: list[Key], placed: list[str]) -> list[Finding]:
    # Real objects move more smoothly than white acceleration says, and a fit to that alone makes up for it
    # by finding too little noise in the sensors.
    config = chains.sample.config
    density = value_of(config, _DENSITY)
    config = replaced(replaced(config, _JERK, density), _DENSITY, density / 4)
    config, fitted = _concluded(Likelihood(chains, manoeuvres=True), config, original, keys)
    findings = [_process_noise(chains, config, original)]
    for name in chains.hits:
        conventions = differences(name, original.detectors[name], config.detectors[name])
        findings += [finding for finding in conventions if finding.key not in placement_keys(name)]
        for key in noise_keys(original, name):
            findings.append(fitted.get(key) or Finding(key, value_of(original, key), None, note="never sent"))
        for key in placement_keys(name) if name != placed[0] else ():
            apart = Finding(key, value_of(original, key), None, note=f"no object shared with {placed[0]}")
            findings.append(fitted.get(key, apart))
        view = (
            fit_field_of_view(chains, name) if name in placed and not original.tracker.single_object else []
        )
        seeing = chains.sample._replace(config=applied(view, chains.sample.config))
        findings += view + _rates(chains._replace(sample=seeing), original, name)
        findings += fit_neutral_score(chains, name)
    return findings


def _rates(chains: Chains, original: Config, name: str) -> list[Finding]:
    keys = [("sensors", name, "detection_probability"), ("sensors", name, "clutter_per_scan")]
    if original.tracker.single_object:
        note = "not used with single_object"
    elif rates := detection_rates(chains, name):
        return [measured(key, original, *rate) for key, rate in zip(keys, rates, strict=True)]
    else:
        note = "too few objects in view"
    return [Finding(key, value_of(original, key), None, note=note) for key in keys]
