"""A configuration of PsN's scm as the `scm` block of its control stream."""
