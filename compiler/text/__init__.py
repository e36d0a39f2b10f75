"""Spec text to a syntax tree and back, and the values of its expressions."""
