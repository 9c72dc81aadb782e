kafka: {brokers: [127.0.0.1:9092], group: shop}
machines:
  - name: order
    topics: [payment-results]
    initial: new
    transitions:
      # By the customer, over HTTP.
      - {event: place, from: [new], to: placed}
      - {event: return, from: [paid], to: returned}
      # By billing, over Kafka.
      - {event: charged, from: [placed], to: paid}
      - {event: declined, from: [placed], to: declined}
      - {event: refunded, from: [returned], to: refunded}
