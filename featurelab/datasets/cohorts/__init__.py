"""One row a patient: their sequences, their lesion and their row of a clinical sheet."""
