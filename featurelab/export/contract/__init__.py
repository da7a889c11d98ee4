"""What a model learns beyond its pipeline: calibration, patients and the unfamiliar."""
