"""The units that `streamver install` writes."""
