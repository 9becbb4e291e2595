"""The servers of a run: started here, or the user's own, reached by URL."""
