"""What can be said of a sensor."""

FINE, NEVER_HEARD, SILENT = "fine", "never heard", "silent"
WRONG_CLOCK, LATE, REFUSED, NO_POSE = "wrong clock", "late", "refused", "no pose"
MISALIGNED, BLIND, BIASED, NOISY = "misaligned", "blind", "biased", "noisier than configured"
VERDICTS = (FINE, NEVER_HEARD, SILENT, WRONG_CLOCK, LATE, REFUSED, NO_POSE, MISALIGNED, BLIND, BIASED, NOISY)

RECOVERY = 0.8  # a verdict holds until its figure is this far inside the limit, so that it does not flap

Verdict = tuple[str, str]  # one of VERDICTS, and advice
