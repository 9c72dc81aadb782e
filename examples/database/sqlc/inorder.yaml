machines:
  - name: account
    topics: [accounts]
    initial: new
    transitions:
      - {event: open, from: new, to: open}
      - {event: move, from: open, to: open}
