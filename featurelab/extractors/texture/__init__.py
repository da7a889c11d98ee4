"""Hand-crafted features: intensity, texture, shape and position."""
