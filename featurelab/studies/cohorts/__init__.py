"""Studies with one row a patient: scans, masks and a clinical sheet."""
