"""The views, with their paths. Each module is one heading of the docs."""
