"""The long-running programs.

A packet's way: `session` -> `door.packets` -> `door.rules` -> `streamver.attempt` -> `mqtt.outbox`.
"""
