"""A study's settings, and the pipeline that they describe."""
