"""Settings and examples that ship with the package."""
