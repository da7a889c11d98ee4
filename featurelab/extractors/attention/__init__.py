"""Learning where in a frozen network's map to pool."""
