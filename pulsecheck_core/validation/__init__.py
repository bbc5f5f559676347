"""Scoring simulated tapes against history. It knows nothing of files, simulators or clusters.

Each module in `parts` implements `part.Part`, and `registry` finds them. `scorer.Scorer` applies them to tapes on one
footing, and `verdict` decides which of their checks are faults.
"""
