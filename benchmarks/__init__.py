"""Speed and accuracy, measured beside nlmixr2: `python -m benchmarks --help`."""
