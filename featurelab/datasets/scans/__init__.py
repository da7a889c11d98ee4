"""Folders of scans as image references, labels and patients."""
