"""Keeping each patient on one side of every split."""
