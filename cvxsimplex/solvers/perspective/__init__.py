"""The perspective relaxation of a quadratic with counts, and its compiled solver."""
