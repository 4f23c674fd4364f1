"""The one check that stands before every verdict, on the user's own expressions."""
