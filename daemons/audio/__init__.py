"""Audio sources other than the daemon's own subscription. Each yields `Packet`s."""
