"""The lake: immutable units of work, a manifest per date that says which are current, and tables derived from it."""
