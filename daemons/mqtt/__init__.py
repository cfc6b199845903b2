"""The broker, and all that is published to it."""
