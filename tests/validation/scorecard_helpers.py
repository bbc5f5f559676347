"""Reading scorecards in tests."""


def index_rows(table, *keys, **equal):
    """Rows by one column or several, among those with these values."""
    rows = [row for row in table.to_pylist() if all(row[column] == value for column, value in equal.items())]
    return {tuple(row[key] for key in keys) if keys[1:] else row[keys[0]]: row for row in rows}


def column(table, key, value, **equal):
    return {name: row[value] for name, row in index_rows(table, key, **equal).items()}


def counts(card):
    """History's number of samples of each metric."""
    return column(card.metrics, "metric", "samples")
