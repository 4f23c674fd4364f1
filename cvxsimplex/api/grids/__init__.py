"""The range that a path should cover, from the problem's data."""
