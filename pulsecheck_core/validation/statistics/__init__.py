"""Counts, histograms, distances and the bootstrap, with no knowledge of markets."""
