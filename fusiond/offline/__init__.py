"""Files: reading, playing through the engine, scoring and tuning."""
