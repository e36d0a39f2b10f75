"""The `covaria` command: options in, tables out."""
