"""Searches over a model's parameters."""
