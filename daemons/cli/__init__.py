"""The programs, and those `streamver` commands that need a broker or a microphone."""
