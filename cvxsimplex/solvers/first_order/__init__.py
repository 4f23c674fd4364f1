"""Projected gradient steps, and the projections and penalties that they use."""
