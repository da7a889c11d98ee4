"""The networks: one record a backbone, and one flat Keras builder a family."""
