"""A particle filter for each track, built from a proposal, a likelihood and a resampler."""
