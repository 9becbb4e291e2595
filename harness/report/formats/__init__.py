"""A document as HTML, Markdown, CSV and terminal text. Each format escapes the document's text for itself."""
