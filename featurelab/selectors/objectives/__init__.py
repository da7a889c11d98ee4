"""Objectives, which score a whole population of masks at once."""
