"""The `scm` block: relations, their shapes, and the plan of a search."""
