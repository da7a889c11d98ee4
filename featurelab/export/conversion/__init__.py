"""A fitted pipeline's steps as the nodes of an ONNX graph."""
