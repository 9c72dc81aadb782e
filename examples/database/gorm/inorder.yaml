store: postgres://inorder:inorder@localhost/inorder
kafka: {brokers: [localhost:9092], group: orders}
machines:
  - name: order
    topics: [orders]
    initial: new
    transitions:
      - {event: create, from: new, to: created}
      - {event: pay, from: created, to: paid}
      - {event: cancel, from: created, to: cancelled}
