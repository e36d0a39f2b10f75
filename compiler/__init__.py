"""Spec text to checked models, and checked models to machine code."""
