"""Settings blocks, each declared as one table."""
