"""Our speed and accuracy beside peers, each pair in one run."""
