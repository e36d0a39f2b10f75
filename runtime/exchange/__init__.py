"""Files for NONMEM, and files such as NONMEM writes."""
