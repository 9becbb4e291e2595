"""Which trials to run, and one trial from its start until it is saved."""
