"""Measuring a system: `trials` in, `run`, a `table` of results, `metrics`, and a `report`."""
