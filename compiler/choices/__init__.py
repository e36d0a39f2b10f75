"""The `choices` block, and the models that it spans."""
