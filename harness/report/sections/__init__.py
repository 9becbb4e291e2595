"""The parts of a report. Each answers one question, with tables and charts of the analysis's values."""
