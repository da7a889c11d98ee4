"""What decodes the images and runs the network."""
