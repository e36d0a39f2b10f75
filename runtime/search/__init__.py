"""Covariate searches: strategies that ask for fits and emit decisions."""
