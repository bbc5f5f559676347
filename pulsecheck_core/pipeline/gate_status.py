"""The values of `status` in the table `gates`. A scorecard's page imports them, so this must not import DuckDB."""

HELD, BREACHED, UNJUDGED = "held", "breached", "unjudged"
