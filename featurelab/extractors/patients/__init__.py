"""Features of a whole patient, from all their sequences."""
