"""The report of one or more saved runs: HTML, Markdown, CSV and the terminal summary."""

from harness.report.writer import Report, write_report

__all__ = ["Report", "write_report"]
