# Servers for local work. They are not secured, so their ports are open on
# loopback only.
name: inorder

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # HOST serves programs on the host; other containers use kafka:19092.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "127.0.0.1:9092", --list]
      interval: 10s
      timeout: 15s
      retries: 12

  postgres:
    image: postgres:17.6
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_USER: inorder
      POSTGRES_PASSWORD: inorder
      POSTGRES_DB: inorder
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that initializes the data has only a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, inorder]
      interval: 2s
      timeout: 5s
      retries: 30

  mysql:
    image: mysql:8.4
    ports: ["127.0.0.1:3306:3306"]
    environment:
      MYSQL_USER: inorder
      MYSQL_PASSWORD: inorder
      MYSQL_DATABASE: inorder
      MYSQL_ROOT_PASSWORD: inorder
    volumes: ["mysql:/var/lib/mysql"]
    healthcheck:
      # Over TCP, as for Postgres.
      test: [CMD, mysqladmin, ping, -h, 127.0.0.1, -u, inorder, -pinorder]
      interval: 2s
      timeout: 5s
      retries: 60

  redis:
    image: redis:8.2.2
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      timeout: 5s
      retries: 30

  # These two share the host's network and listen on its loopback, because from a
  # bridge Prometheus could not reach a consumer that listens on 127.0.0.1.
  # Docker Desktop needs "Enable host networking" for that.
  prometheus:
    image: prom/prometheus:v3.5.0
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./metrics/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./metrics/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 2s
      timeout: 5s
      retries: 30

  grafana:
    image: grafana/grafana:12.1.1
    network_mode: host
    depends_on:
      prometheus: {condition: service_healthy}
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SERVER_HTTP_PORT: 3000
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/inorder.json
    volumes:
      - ./metrics/grafana/datasources.yml:/etc/grafana/provisioning/datasources/inorder.yml:ro
      - ./metrics/grafana/providers.yml:/etc/grafana/provisioning/dashboards/inorder.yml:ro
      - ./metrics/grafana/dashboard.json:/etc/grafana/dashboards/inorder.json:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 2s
      timeout: 5s
      retries: 60

volumes:
  kafka:
  postgres:
  mysql:
  prometheus:
