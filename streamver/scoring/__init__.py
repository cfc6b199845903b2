"""Feature frames to scores to decisions. Start at `comparison`, then `decision`."""
