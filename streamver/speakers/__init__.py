"""Enrolled people: their recordings, the checks on them, and the profiles made from them."""
