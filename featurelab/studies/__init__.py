"""Whole studies: the runners behind the commands, and their reports."""
