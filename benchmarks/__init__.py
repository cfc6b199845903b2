"""streamver beside its peers, on real speech. See docs/speed.md."""
