"""Files and data frames to checked event tables."""
