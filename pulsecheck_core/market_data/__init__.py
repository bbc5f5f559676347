"""The Tape, and what is known of market data apart from any file format or score."""
