# An automation that unlocks on an accept. Change the two entity ids.
alias: Unlock the front door by voice
mode: single
max_exceeded: silent
triggers:
  - trigger: state
    entity_id: event.streamver_front_decision
    # Coming back from a restart, the entity shows its last event again. That is not a visitor.
    not_from: [unavailable]
    not_to: [unavailable, unknown]
conditions:
  # A decision lasts 3 s. One that claims over 5 s shows that a clock is wrong.
  - condition: template
    value_template: >-
      {% set event = trigger.to_state.attributes if trigger.to_state else {} %}
      {{ trigger.from_state is not none
         and event.get('event_type') == 'accept'
         and event.get('attempt') != trigger.from_state.attributes.get('attempt')
         and event.get('expires') is number
         and 0 < event.expires - now().timestamp() < 5 }}
actions:
  - action: lock.unlock
    target:
      entity_id: lock.front_door
    continue_on_error: true
  # In single mode nothing else runs until this accept has expired, so no copy of it can unlock.
  - delay: "{{ [trigger.to_state.attributes.expires - now().timestamp(), 0] | max + 0.1 }}"
