"""Planning, simulating, scoring, gating and ranking, over any executor and unit store."""
