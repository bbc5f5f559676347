"""The scorecard page, a module to a section."""
