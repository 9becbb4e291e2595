"""Runs protocols under load and faults, audits them and reports."""
