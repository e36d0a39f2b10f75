"""A NONMEM control stream as the blocks of a spec."""
