# The shop as it would be deployed: two workers and the query API beside PostgreSQL, Apache Kafka and
# Confluent's schema registry. After `docker compose up --build`, open http://localhost:8080/graphql.
# Only that port is published, and only to this machine.
name: viewfold

x-database: &database
  DATABASE_URL: postgres://postgres:viewfold@postgres/postgres?sslmode=disable
x-events: &events
  KAFKA_BROKERS: kafka:9092
  SCHEMA_REGISTRY_URL: http://registry:8081

services:
  projector:
    build: .
    command: [projector, run, --views, /views/shop.yaml]
    volumes: ["./examples/shop:/views:ro"]
    environment: {<<: [*database, *events]}
    deploy: {replicas: 2}
    restart: on-failure # until the traffic has created the topics
    depends_on:
      migrate: {condition: service_completed_successfully}
      traffic: {condition: service_started}

  query-api:
    build: .
    command: [query-api, --listen, ":8080", --public, --graphiql]
    environment: *database
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  migrate:
    build: .
    command: [projector, migrate]
    environment: *database
    depends_on:
      postgres: {condition: service_healthy}

  traffic:
    build: {context: ., target: shop-traffic}
    environment: *events
    restart: on-failure # until the registry answers
    depends_on:
      registry: {condition: service_started}

  postgres:
    image: postgres:18
    environment: {POSTGRES_PASSWORD: viewfold}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 1s
      retries: 60

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      retries: 12

  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:9092
    depends_on:
      kafka: {condition: service_healthy}
