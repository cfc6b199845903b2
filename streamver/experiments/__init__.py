"""The two papers' experiments, on a user's corpus."""
