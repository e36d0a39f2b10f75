"""The commands that read recorded runs: queries, explanations, comparisons and reports."""
