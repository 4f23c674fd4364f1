"""Refitting and scoring the user's own problem along a path."""
