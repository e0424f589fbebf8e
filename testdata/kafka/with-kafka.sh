#!/usr/bin/env bash
# Runs a command beside a fresh one-node Apache Kafka, whose address is in VIEWFOLD_TEST_KAFKA.
# Needs Java 17 or later and Maven. The jars are fetched once, into .cache/ of the checkout.
# KAFKA_HEAP_OPTS sizes the broker's heap, as in Kafka's own scripts.
set -euo pipefail

if [ $# -eq 0 ]; then
  echo "usage: $0 COMMAND [ARGUMENT...]" >&2
  exit 2
fi

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
jars=$("$here/fetch-jars.sh" "$here/pom.xml")
work=$(mktemp -d)
broker=

stop() {
  if [ -n "$broker" ]; then
    kill -KILL "$broker" 2>/dev/null || true # its data goes too, so a clean stop would only be slower
    wait "$broker" 2>/dev/null || true
  fi
  rm -rf "$work"
}
trap stop EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

fail() {
  echo "$1. The end of its log:" >&2
  tail -n 40 "$work/log" >&2
  exit 1
}

read -r port controller_port < <(java "$here/FreePorts.java")

cat >"$work/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller_port
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=PLAINTEXT://127.0.0.1:$port
log.dirs=$work/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=100
log.cleaner.dedupe.buffer.size=8388608
log.retention.check.interval.ms=500
log.initial.task.delay.ms=500
log.index.size.max.bytes=1048576
PROPERTIES

read -ra heap <<<"${KAFKA_HEAP_OPTS:--Xmx512m}"
kafka=(java "${heap[@]}" -XX:+UseSerialGC -cp "$jars/*")
"${kafka[@]}" kafka.tools.StorageTool format --cluster-id dmlld2ZvbGQtdGVzdGluZw --config "$work/server.properties" >"$work/log" 2>&1 ||
  fail "Kafka could not format its storage"
"${kafka[@]}" kafka.Kafka "$work/server.properties" >"$work/log" 2>&1 &
broker=$!

waited=0
until grep -q 'Kafka Server started' "$work/log"; do
  kill -0 "$broker" 2>/dev/null || fail "Kafka stopped while starting"
  [ $((++waited)) -lt 1200 ] || fail "Kafka did not start within two minutes"
  sleep 0.1
done

VIEWFOLD_TEST_KAFKA=127.0.0.1:$port "$@"
