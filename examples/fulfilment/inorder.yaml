kafka: {brokers: [localhost:9092], group: fulfilment}
machines:
  - name: order
    topics: [orders, payments, warehouse]
    initial: new
    final: [delivered, cancelled, expired]
    fields: {source: record.topic}
    transitions:
      - {event: created, from: new, to: unpaid}
      - {event: captured, from: unpaid, to: [unpaid, paid, review]}
      - {event: expire, from: unpaid, to: expired, after: 15m}
      - {event: approve, from: review, to: paid}
      - {event: picked, from: paid, to: packed}
      - {event: delivered, from: packed, to: delivered}
      - {event: cancelled, from: "*", to: cancelled}
