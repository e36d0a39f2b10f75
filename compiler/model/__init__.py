"""The checked model: how it is made from `ini` and `model`, read, edited and written."""
