"""Intervals that weigh whole patients at random, and allow for one who was not seen."""
