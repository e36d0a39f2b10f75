"""Searches repeated on simulated or resampled data, and what they add up to."""
