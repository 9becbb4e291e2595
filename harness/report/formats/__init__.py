"""The document as HTML, Markdown and CSV. Each format escapes the document's text for itself."""

from harness.report.formats.csv_file import rows_csv, table_csv
from harness.report.formats.html_file import html
from harness.report.formats.markdown_file import markdown, markdown_block, markdown_text

__all__ = ["html", "markdown", "markdown_block", "markdown_text", "rows_csv", "table_csv"]
