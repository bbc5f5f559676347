"""The `pulsecheck` command: parses arguments and prints."""
