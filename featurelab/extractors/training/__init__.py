"""Training a backbone on the user's images."""
