"""A recipe on a set of images."""
