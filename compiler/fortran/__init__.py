"""A model written out as a NONMEM control stream."""
