"""`crash` of a user's service: learning its commits from fault-free runs, and killing it at each."""
