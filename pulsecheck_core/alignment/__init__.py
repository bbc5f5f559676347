"""Bringing tapes to one footing: their outlines, the footing, and the segments of continuous trading."""
