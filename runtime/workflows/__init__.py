"""Each kind of run, from a request to its recorded result."""
