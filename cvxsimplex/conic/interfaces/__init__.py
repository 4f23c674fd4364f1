"""What is particular to one solver: how it is called, and how its answer is read."""
