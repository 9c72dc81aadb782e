package config_test

// minimal has five lines. A case adds to its machine, or to the file, from line 6.
const minimal = `machines:
  - name: order
    initial: new
    transitions:
      - {event: create, from: new, to: created}
`

// full sets every key.
const full = `store: postgres://app:hunter2@db/shop
http: 127.0.0.1:9464
kafka:
  brokers: [a:9092, "[::1]:9092"]
  group: orders
  partitioner: sarama
  tls: {ca_file: ca.pem, cert_file: certs/me.pem, key_file: ../me.key, server_name: kafka}
  sasl: {mechanism: SCRAM-SHA-256, username: app, password: hunter2}
registry: {url: https://schemas/, username: reader, password: hunter2}
machines:
  - name: order
    format: registry
    topics: orders
    initial: no
    transitions:
      - {event: on, from: no, to: 010}
      - {event: 1.50, from: [no, 010], to: true}
      - {event: expire, from: "*", to: [gone, no, 010], after: 30d12h}
    final: gone
    retain: 90d
    retired: limbo
    renamed: {states: {yes: 010}, events: {v1: 1.50, a.b: v1}}
    ignore: [été]
    on_illegal: hold
    fields:
      key: record.key | json.id
      seq: [header.n | int64be, body.n]
      type: body.a\.b
      id: []
      payload: body.data | json
      source: [header.from, record.topic]
    sequence: {mode: dense, first: 0, gap_timeout: 1h30m, on_gap_timeout: skip}
`

var validFiles = []string{
	minimal,
	full,
	"machines: [{name: projection}]\n",
	"machines: [{name: projection, renamed: {states: , events: {a: b}}}]\n",
	minimal + "    topics: t\n  - {name: projection, topics: [t, u]}\n",
	"machines: [{name: projection, transitions: [], ignore: a}]\n",
	minimal + "      - {event: e, from: '*', to: [a], after: 1.5d}\n    ignore: '*'\n",
	minimal + "      - {event: e, from: ['*'], to: a}\n    ignore: [b, '*']\n    final: []\n",
	minimal + "    on_illegal: defer\n    sequence: {mode: arrival, gap_timeout: 2d, on_gap_timeout: skip}\n",
	minimal + "    fields: {source: {all: [record.topic | lower, record.key]}}\n    sequence: {mode: increasing, gap_timeout: 1h}\n",
	minimal + "kafka: {client_id: shop, sasl: {mechanism: OAUTHBEARER, token_url: 'https://a/', client_id: a, client_secret: b, scopes: [c]}}\n",
	minimal + "kafka: {tls: true, sasl: {mechanism: aws-msk-iam}}\n",
	"---\n" + minimal + "---\n",
	minimal + "    fields:\n    sequence:\nkafka:\n",
	minimal + "    sequence: {mode: increasing, first: 1, gap_timeout: 5m, on_gap_timeout: wait}\n",
	minimal + "    sequence: {mode: arrival}\n",
	minimal + "    fields: {key: {all: [body.a | lower, header.b | int32be]}, id: [{all: [body.a, body.b]}, body.c]}\n",
	minimal + "    sequence: {mode: increasing}\n    fields: {seq: header.t | json | seconds}\n",
	minimal + "    sequence: {mode: increasing}\n    fields: {seq: [{all: [body.file | text, body.pos]}, header.id | text]}\n",
	minimal + "    sequence: {first: '9223372036854775807'}\n",
	minimal + "    on_illegal: ${INORDER_TEST_UNSET:-hold}\n",
	minimal + "kafka: {tls: true, brokers: 'a:1, b:2'}\nhttp: :80\nstore: sqlite:a.db\n",
}

// badFiles hold "hunter2" wherever a message must not repeat what it was given.
var badFiles = []struct {
	text  string
	line  int
	cause string
	// beyondSchema marks a fault that the JSON Schema does not describe.
	beyondSchema bool
}{
	{"", 1, "the file is empty", false},
	{"# nothing\nstore: sqlite:a.db\n", 1, "machines: missing", false},
	{"- a\n", 1, "want a mapping", false},
	{"machines: {name: a}\n", 1, "machines: want a list, not a mapping", false},
	{"machines:\n  - name: a\n    initial: b\n", 2, "transitions: missing", false},
	{"machines:\n  - name: a\n    transitions: [{event: e, from: a, to: a}]\n", 2, "initial: missing", false},
	{"machines:\n  - name: a\n    ignore: '*'\n", 3, "would ignore every event", true},
	{"machines:\n  - name: a\n    final: b\n", 3, `no transition leads to "b"`, false},
	{minimal + "    final:\n      - created\n      - craeted\n", 8, `final[1]: bad final state: no transition leads to "craeted"`, true},
	{minimal + "    final: [created, created]\n", 6, "listed twice", false},
	{minimal + "    final: new\n", 6, "is the initial state", true},
	{minimal + "    final: '*'\n", 6, "cannot name a state", false},
	{minimal + "      - {event: e, from: created, to: created}\n    final: created\n", 6, `"created" is final`, true},
	{minimal + "      - event: e\n        from: new\n        to:\n          - a\n          - a\n", 10, "to[1]: repeated state", false},
	{minimal + "      - {event: e, from: new, to: []}\n", 6, "to: missing", false},
	{minimal + "      - {event: e, from: new, to: '*'}\n", 6, "cannot name a state", false},
	{minimal + "      - {event: '*', from: new, to: a}\n", 6, "cannot name a state or an event", false},
	{minimal + "      - {event: e, from: [new, '*'], to: a}\n", 6, "with other states", false},
	{minimal + "      - {event: e, from: new, to: a, or: b}\n", 6, "the keys here are event, from, to, after", false},
	{minimal + "      - {event: e, from: new, to: a, after: 15}\n", 6, "not a duration", false},
	{minimal + "      - {event: e, from: new, to: a, after: 15 minutes}\n", 6, "such as 30s, 15m, 24h or 30d", false},
	{minimal + "      - {event: e, from: new, to: a, after: -1d}\n", 6, "above zero", false},
	{minimal + "      - {event: e, from: new, to: a, after: }\n", 6, "after: missing", false},
	{minimal + "      - {event: e, from: new, to: a, after: '${INORDER_TEST_UNSET}'}\n", 6, "is not set", true},
	{minimal + "      - {event: e, from: new, to: a, after: 5us}\n", 6, "less than a millisecond", true},
	{minimal + "      - {event: create, from: new, to: created, after: 1d}\n", 6, `both "created" and "created" after 1d`, true},
	{minimal + "      - {event: e, from: *, to: a}\nhttp: :80\n", 6, `write "*" in quotes`, true},
	{minimal + "    ignore: * # the rest\nhttp: :80\n", 6, `write "*" in quotes`, true},
	{minimal + "    ignore: [a, *]\n", 6, `write "*" in quotes`, true},
	{minimal + "    ignore:\n      - *\n", 7, `write "*" in quotes`, true},
	{minimal + "    fields: {source: topic}\n", 6, "want record.key, record.topic", false},
	{minimal + "    fields: {source: record.topic}\n    on_illegal: reject\n    sequence: {mode: arrival, gap_timeout: 1s}\n", 8, "they are arrival and reject", false},
	{minimal + "    on_illegal: defer\n    sequence: {mode: increasing, first: 0}\n", 7, "mode dense only", false},
	{minimal + "    topic: a\n", 6, `unknown key "topic"; did you mean "topics"?`, false},
	{minimal + "    onIllegal: hold\n", 6, `did you mean "on_illegal"?`, false},
	{minimal + "colour: red\n", 6, `unknown key "colour"; the keys here are store, kafka`, false},
	{minimal + "    initial: old\n", 6, `duplicate key "initial", first on line 3`, true},
	{minimal + "    on_illegal: [hold]\n", 6, "want a single value, not a list", false},
	{minimal + "    on_illegal: drop\n", 6, `"drop" is not one of ["reject" "hold" "defer"]`, false},
	{minimal + "      - {event: pay, from: created}\n", 6, "transitions[1].to: missing", false},
	{minimal + "      - {event: pay, from: [], to: a}\n", 6, "from: missing", false},
	{minimal + "      - event: create\n        from:\n          - created\n          - new\n        to: x\n", 9, "ambiguous", true},
	{minimal + "      - {event: pay, from: old, to: x}\n", 6, `unreachable state "old"`, true},
	{minimal + "    ignore:\n      - a\n      - create\n", 8, "both ignored and declared", true},
	{minimal + "    topics: [a b]\n", 6, "not a topic name", false},
	{minimal + "    topics:\n      - t\n      - t\n", 8, `topics[1]: topic "t" is listed twice`, false},
	{minimal + "    retired:\n      - old\n      - created\n", 8, `retired[1]: bad retired state: a new entity can still get to "created"`, true},
	{minimal + "    renamed: {paid: created}\n", 6, "the keys here are states, events", false},
	{minimal + "    renamed: {states: [a, created]}\n", 6, "want a mapping of old names to new ones, not a list", false},
	{minimal + "    renamed: {states: {a: [created]}}\n", 6, "want a single value", false},
	{minimal + "    renamed: {states: {a: }}\n", 6, `renamed.states["a"]: missing`, false},
	{minimal + "    renamed: {events: {'*': create}}\n", 6, "cannot name a state or an event", false},
	{minimal + "    renamed:\n      states:\n        a: new\n        a: created\n", 9, `duplicate key "a", first on line 8`, true},
	{minimal + "    renamed:\n      events:\n        a: create\n        b.c: craete\n", 9, `the machine has no event "craete"`, true},
	{minimal + "    renamed:\n      states:\n        <<: {a: new}\n", 8, "want an old name", true},
	{minimal + "    retain: 90d\n", 6, "final lists none", false},
	{minimal + "    final: []\n    retain: 90d\n", 7, "final lists none", false},
	{minimal + "    final: created\n    retain: 0s\n", 7, "above zero", true},
	{minimal + "    final: created\n    retain: -1d\n", 7, "above zero", false},
	{minimal + minimal[len("machines:\n"):], 6, `already named "order"`, true},
	{minimal + "    fields:\n      key:\n        - body.id\n        - headers.id\n", 9, `bad place "headers.id"`, false},
	{minimal + "    fields: {seq: body.n | int64be}\n", 6, "int64be reads the bytes", false},
	{minimal + "    fields:\n      seq: header.seq, body.seq\n", 7, "as a list", false},
	{minimal + "    fields:\n      key:\n        all:\n          - body.a\n          - b\n", 10, `all[1]: bad place "b"`, false},
	{minimal + "    fields:\n      key: {al: [body.a]}\n", 7, `did you mean "all"?`, false},
	{minimal + "    fields:\n      key: {all: []}\n", 7, "all needs a list of places", false},
	{minimal + "    fields:\n      key: &k {all: [*k]}\n", 7, "want a place, not a mapping", true},
	{minimal + "    fields:\n      seq: {all: [body.a, body.b]}\n", 7, "several parts has no next number", true},
	{minimal + "    fields:\n      type: {all: [body.a, body.b]}\n", 7, "for key, id, source and seq only", false},
	{minimal + "    fields: {seq: [body.a, body.b | text]}\n", 6, "text has no next number", true},
	{minimal + "    fields: {key: body.a | text}\n", 6, "for no other field", true},
	{minimal + "    fields: {seq: body.a | seconds}\n", 6, "needs sequence mode increasing", true},
	{minimal + "    sequence: {mode: sparse}\n", 6, `"sparse" is not one of`, false},
	{minimal + "    sequence: {gap_timeout: 300}\n", 6, "not a duration", false},
	{minimal + "    sequence: {gap_timeout: 0s}\n", 6, "above zero", true},
	{minimal + "    sequence: {first: -1}\n", 6, "negative", false},
	{minimal + "    sequence: {first: 1.5}\n", 6, "not a whole number", false},
	{minimal + "    sequence: {first: 9223372036854775808}\n", 6, "not a whole number", false},
	{minimal + "    sequence:\n      mode: increasing\n      on_gap_timeout: skip\n", 8, "mode dense or to on_illegal defer", false},
	{minimal + "    sequence: {mode: arrival, gap_timeout: 1s}\n", 6, "mode dense or to on_illegal defer", false},
	{minimal + "    sequence: {mode: arrival}\n    fields: {seq: body.n}\n", 7, "reads no number", true},
	{minimal + "store: oracle://a:hunter2@b\n", 6, "want a postgres:// or mysql:// URL", false},
	{minimal + "store: ${INORDER_TEST_UNSET}\n", 6, "INORDER_TEST_UNSET is not set", true},
	{minimal + "store: postgres://a:${hunter2@b\n", 6, "want ${NAME}", true},
	{minimal + "    format: avro\n", 6, `"avro" is not one of ["plain" "registry"]`, false},
	{minimal + "registry: https://a:hunter2@b\n", 6, "want a mapping with the keys url", false},
	{minimal + "registry:\n  url: https://a:hunter2@b\n", 7, "as registry.username and", false},
	{minimal + "registry:\n  url: b:8081\n", 7, "want one http://", false},
	{minimal + "registry:\n  url: http://a,http://b\n", 7, "want one http://", false},
	{minimal + "registry: {username: a}\n", 6, "registry.url: missing", false},
	{minimal + "registry: {url: http://b, password: hunter2}\n", 6, "username: missing", false},
	{minimal + "registry: {url: http://b, password: a,hunter2}\n", 6, "unknown key", false},
	{minimal + "http: 9464\n", 6, "want HOST:PORT", false},
	{minimal + "kafka: hunter2\n", 6, "want a mapping", false},
	{minimal + "kafka: {brokers: ['a:hunter2@b:1']}\n", 6, "want one HOST:PORT", false},
	{minimal + "kafka: {partitioner: go}\n", 6, "not one of", false},
	{minimal + "kafka:\n  tls:\n", 7, "want true, false or a mapping", false},
	{minimal + "kafka:\n  tls: {cert_file: a}\n", 7, "go together", false},
	{minimal + "kafka:\n  sasl: {mechanism: hunter2}\n", 7, "want plain", false},
	{minimal + "kafka:\n  sasl: {mechanism: plain, username: a}\n", 7, "password: missing", false},
	{minimal + "kafka:\n  sasl: {mechanism: oauthbearer, token_url: 'https://a/', client_id: a}\n", 7, "client_secret: missing", false},
	{minimal + "kafka:\n  sasl: {mechanism: oauthbearer, token_url: 'https://a:hunter2@a/', client_id: a, client_secret: b}\n", 7, "no credentials", true},
	{minimal + "kafka:\n  sasl: {mechanism: aws-msk-iam}\n", 7, "only over TLS", true},
	{minimal + "kafka:\n  tls: true\n  sasl: {mechanism: aws-msk-iam, password: hunter2}\n", 8, "takes none", false},
	{minimal + "kafka:\n  sasl: {password: a,hunter2}\n", 7, "unknown key", false},
	{minimal + "kafka: {password:hunter2}\n", 6, "colon and a space", false},
	{minimal + "kafka:\n  sasl:\n    password: *hunter2\n", 8, "quote a value that starts with *", true},
	{minimal + "kafka:\n  sasl:\n    password: !hunter2\n", 8, "quote a value that starts with !", true},
	{minimal + "kafka: &k {<<: *k}\n", 6, "merges itself", true},
	{minimal + "---\n" + minimal, 7, "a second YAML document", true},
	{minimal + "\ttopics: a\nhttp: :80\n", 6, "spaces, not tabs", true},
	{"store:\u00a0sqlite:a.db\n" + minimal, 2, "line 1 holds a no-break space", true},
	{"```yaml\n" + minimal, 1, "Markdown fence", true},
	{minimal + "   topics: a\nhttp: :80\n", 6, "not valid YAML", true},
	{minimal + "    topics: [${TOPIC}]\nhttp: :80\n", 6, "in quotes", true},
	{minimal + "    ignore: caf\xe9 noir\nhttp: :80\n", 6, "save the file as UTF-8", true},
}
