"""What each command does. `harness.cli` imports one only when it is run, so that --help is quick."""
