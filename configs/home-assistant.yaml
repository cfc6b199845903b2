# An automation that unlocks on an accept. Change the two entity ids.
alias: Unlock the front door by voice
mode: single
triggers:
  - trigger: state
    entity_id: event.streamver_front_decision
    # Coming back from a restart, the entity shows its last event again. That is not a visitor.
    not_from: [unavailable]
    not_to: [unavailable, unknown]
conditions:
  - condition: template
    value_template: >-
      {{ trigger.from_state is not none
         and trigger.to_state.attributes.event_type == 'accept'
         and trigger.to_state.attributes.expires > now().timestamp() }}
actions:
  - action: lock.unlock
    target:
      entity_id: lock.front_door
