"""What is worked out from a whole file: scoring, smoothing and tuning."""
