"""The commands that write, check and translate a spec. They record nothing."""
