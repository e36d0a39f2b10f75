"""One run: its request, its checked inputs, and its way into the registry and back."""
