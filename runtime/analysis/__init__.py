"""Statistics of a fitted model, as numbers: what tables and figures show."""
