"""Guesses a bag's configuration from its start, or fills in what a given one leaves to the bag."""
