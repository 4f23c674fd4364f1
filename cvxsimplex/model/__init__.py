"""The user's problem as every route reads it, and the way back into it."""
