"""The blocks of a simulation study, read into a checked plan."""
