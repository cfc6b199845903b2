"""A corpus to a calibrated background model. Start at `pipeline`."""
