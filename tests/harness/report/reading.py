"""A report's tables as values."""

from harness.report.document import Chart, Code, Table


def table(report, name):
    return next(each for each in report.document.blocks if isinstance(each, Table) and each.name == name)


def rows(report, name):
    """Returns each row's cells, by their column's heading."""
    found = table(report, name)
    return [dict(zip((cell.text for cell in found.head), row, strict=True)) for row in found.rows]


def figures(report, name, label):
    """Returns a row of a table that has a column for each design, as each one's number or None."""
    (row,) = (row for row in rows(report, name) if row[""].text.lower() == label.lower())
    return {design: next(iter(cell.numbers.values()), None) for design, cell in row.items() if design}


def chart(report, name):
    return next(each for each in report.document.blocks if isinstance(each, Chart) and each.name == name)


def commands(report):
    lines = (line for each in report.document.blocks if isinstance(each, Code) for line in each.lines)
    return list(dict.fromkeys(line for line in lines if line.startswith("indoubt ")))


def untested(report):
    return {each.kind: each for each in report.decision.untested}
