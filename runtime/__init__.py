"""Data, the event engine, estimation, searches, studies and the workflows over them."""
