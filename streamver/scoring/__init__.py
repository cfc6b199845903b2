"""From frames to a decision: `online` takes `measures` to the `backend`; `sequential` decides."""
