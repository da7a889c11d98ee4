"""Feature-selection studies on tables."""
