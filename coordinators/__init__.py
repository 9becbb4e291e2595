"""The systems under test. They know nothing of banks, Locust or reports."""
