"""Files in and out: JSON Lines, CSV, recordings, bags and PCD."""
