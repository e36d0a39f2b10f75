"""A checked model to derivatives, to machine code."""
