"""What in a data set would inflate a score."""
