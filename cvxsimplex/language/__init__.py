"""All that a user writes in a model: sets and atoms."""
