kafka: {brokers: [127.0.0.1:9092], group: billing}
machines:
  - name: invoice
    topics: [payment-requests]
    initial: new
    transitions:
      - {event: place, from: [new], to: billed}
      - {event: return, from: [billed], to: credited}
