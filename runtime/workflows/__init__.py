"""The Python API: each job from a spec to a recorded result, and the reading of the record."""
