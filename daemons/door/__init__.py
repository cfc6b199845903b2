"""One door's state machine. It knows no broker and reads no clock. Start at `rules`."""
