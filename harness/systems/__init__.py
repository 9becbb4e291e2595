"""What is under test: the built-in protocols, the controls and the peers."""
