"""Fits: optimisation, standard errors, residuals and simulation."""
