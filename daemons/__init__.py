"""The long-running programs.

A packet's way: `service` (MQTT in) -> `packets` -> `door` -> `streamver.attempt` -> `outbox`.
"""
