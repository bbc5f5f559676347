"""Paths, URLs and S3 behind one type, and atomic writes."""
