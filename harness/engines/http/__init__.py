"""A stand-in for another company's HTTP API."""
