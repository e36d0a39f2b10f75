"""Each kind of run as users see it, made from its records alone."""
