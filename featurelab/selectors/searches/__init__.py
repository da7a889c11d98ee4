"""Searches, which propose masks and learn from their scores."""
