"""Where a message belongs in time: clocks, poses and rewinding."""
