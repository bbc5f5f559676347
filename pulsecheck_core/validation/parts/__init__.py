"""The parts of a scorecard: a module or package for each."""
