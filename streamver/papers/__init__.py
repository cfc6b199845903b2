"""The papers' other speaker models and scorers. `scorers` picks the one that settings name."""
