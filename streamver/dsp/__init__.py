"""Samples to feature frames. Start at `frontend`, which chains the other modules."""
