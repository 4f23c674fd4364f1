"""The ways from a statement to an answer, and the choice among them."""
