"""A network's route from Keras to ONNX."""
