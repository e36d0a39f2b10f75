"""A recorded run as one page: its tables, figures and words."""
