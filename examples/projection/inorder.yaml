kafka: {brokers: [localhost:9092], group: projection}
machines:
  - name: order
    topics: [orders]
    initial: new
    final: [shipped]
    retain: 90d
    transitions:
      - {event: placed, from: new, to: open}
      - {event: item_added, from: open, to: open}
      - {event: shipped, from: open, to: shipped}
  - name: sales
    topics: [orders]
