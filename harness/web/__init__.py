"""The harness's side of the web UI: tests that a person starts, breaks and stops by hand."""
