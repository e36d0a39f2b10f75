"""The `covaria` command: options in, tables out."""

import gc

gc.set_threshold(300_000)  # Collecting among freshly imported modules costs a tenth of a command.
