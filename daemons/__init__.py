"""The long-running programs.

A packet's way: `session` (MQTT in) -> `packets` -> `door` -> `streamver.attempt` -> `outbox`.
"""
