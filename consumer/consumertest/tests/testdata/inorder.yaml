store: ${NOT_SET_IN_TESTS}
machines:
  - name: order
    initial: new
    transitions:
      - {event: create, from: [new], to: created}
      - {event: pay, from: [created], to: paid}
      - {event: ship, from: [paid], to: shipped}
      - {event: cancel, from: [created, paid], to: cancelled}
    ignore: [note]
    sequence: {on_gap_timeout: skip}
  - name: door
    initial: shut
    transitions:
      - {event: open, from: [shut], to: ajar}
      - {event: close, from: [ajar], to: shut}
    fields: {id: header.id}
    sequence: {mode: arrival}
