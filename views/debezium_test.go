package views_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/rig"
	"github.com/viewfold/viewfold/views/viewtest"
)

const changes = `
projection: p
topics: {t: {envelope: debezium}}
tables:
  t: {topic: t, key: id, columns: {id: integer, next: integer, title: text, cover: bytea, tags: "text[]"}}
views:
  ts:
    type: T
    from: t
    join: {other: {table: t, match: {id: t.next}}}
    fields: {id: t.id, next_title: other.title}`

var changeSchema = envelope(record("Value", "id", "int", "next?", "int", "title?", "string", "cover?", "bytes", "tags?", array(`"string"`)))

func TestAnUnchangedValueStays(t *testing.T) {
	const gap = "__debezium_unavailable_value"
	v := start(t, changes, changeSchema)
	create := func(id int) row {
		return row{"op": "c", "after": row{"id": id, "title": "a", "cover": []byte{1}, "tags": []string{"b"}}}
	}
	update := func(id int) row {
		return row{"op": "u", "after": row{"id": id, "next": 9, "title": gap, "cover": []byte(gap), "tags": []string{gap}}}
	}
	v.Send(events(create(1), update(1), create(2))...)
	v.Send(events(update(2))...)
	assert.ErrorContains(t, v.Try(events(update(3))...), "no earlier value is stored")
	assert.JSONEq(t, `[{"id": 1, "next": 9, "title": "a", "cover": "\\x01", "tags": ["b"]},
		{"id": 2, "next": 9, "title": "a", "cover": "\\x01", "tags": ["b"]}]`, v.Table("t"))
	v.Check()
}

func TestADeletedRowGoesAndItsJoinsFollow(t *testing.T) {
	t.Parallel()
	deleted, tombstone := events(`{"op": "d", "before": {"id": 2}}`)[0], viewtest.Event{Topic: "t", Key: "2"}
	for name, ending := range map[string][]viewtest.Event{"op d": {deleted}, "tombstone": {tombstone}, "both": {deleted, tombstone}} {
		t.Run(name, func(t *testing.T) {
			v := start(t, changes, changeSchema)
			v.Send(events(`{"op": "r", "after": {"id": 1, "next": 2}}`, `{"op": "c", "after": {"id": 2, "title": "b"}}`)...)
			assert.JSONEq(t, `[{"id": 1, "next_title": "b"}, {"id": 2, "next_title": null}]`, v.View("ts"))
			v.Send(ending...)
			assert.JSONEq(t, `[{"id": 1, "next_title": null}]`, v.View("ts"))
		})
	}
}

func TestAKeyChangeAtOneLSNLeavesTheNewKey(t *testing.T) {
	v := start(t, `
projection: p
topics: {t: {envelope: debezium}}
tables: {t: {topic: t, key: id, version: lsn, columns: {id: integer, lsn: {type: bigint, from: $source.lsn}}}}
views: {ts: {type: T, from: t, fields: {id: t.id}}}`,
		record("Envelope", "before?", record("Value", "id", "int"), "after?", "Value", "op", "string", "source", record("Source", "lsn", "long")))
	change := func(op, side string, id, lsn int) viewtest.Event {
		return events(row{"op": op, side: row{"id": id}, "source": row{"lsn": lsn}})[0]
	}
	v.Send(change("c", "after", 1, 10))
	v.Send(change("d", "before", 1, 20), viewtest.Event{Topic: "t", Key: "1"}, change("c", "after", 2, 20))
	v.Send(change("u", "after", 1, 15))
	assert.JSONEq(t, `[{"id": 2}]`, v.View("ts"))
	v.Send(change("d", "before", 2, 30), viewtest.Event{Topic: "t", Key: "2"}, change("c", "after", 2, 30))
	assert.JSONEq(t, `[{"id": 2}]`, v.View("ts"), "a tie goes to the later offset")
	v.Check()
}

func TestATruncateEmptiesTheTableOnlyIfItHasOnePartition(t *testing.T) {
	t.Parallel()
	ctx, env, brokers := t.Context(), newEnv(t), testenv.Brokers(t)
	var err error
	env.Kafka, err = kafka.New(kafka.Config{Brokers: brokers})
	require.NoError(t, err)
	defer env.Kafka.Close()
	writer, err := env.Registry.Register(ctx, "changes", changeSchema)
	require.NoError(t, err)
	truncate := func(partitions int) ([]string, error) {
		p, topic := parse(t, changes), testenv.Topic(t, brokers, "changes", partitions)
		p.Topics[0].Name, p.Tables[0].Topic[0] = topic, topic
		r, err := rig.Live(ctx, env, p)
		require.NoError(t, err)
		var stopped error
		for i, change := range []string{`{"op": "c", "after": {"id": 1}}`, `{"op": "t"}`} {
			value, err := writer.EncodeJSON([]byte(change))
			require.NoError(t, err)
			stopped = r.Commit(ctx, []projector.Record{{Topic: topic, Offset: int64(i), Value: value}})
		}
		rows, err := r.View(ctx, "ts")
		require.NoError(t, err)
		return rows, stopped
	}
	rows, err := truncate(1)
	assert.NoError(t, err)
	assert.Empty(t, rows)
	rows, err = truncate(2)
	assert.ErrorContains(t, err, "come through 2 partitions")
	assert.Len(t, rows, 1)
}

func TestUnderAVersionATombstoneIsRemembered(t *testing.T) {
	v := start(t, `
projection: p
tables: {t: {topic: t, key: id, version: v, columns: {id: integer, v: integer}}}
views: {ts: {type: T, from: t, fields: {id: t.id, v: t.v}}}`, record("T", "id", "int", "v?", "int"))
	v.Send(events(`{"id": 1, "v": 5}`)...)
	v.Send(viewtest.Event{Topic: "t", Key: "1"})
	v.Send(events(`{"id": 1, "v": 4}`, `{"id": 1, "v": 5}`)...)
	assert.JSONEq(t, `[]`, v.View("ts"))
	assert.ErrorContains(t, v.Try(events(`{"id": 1}`)...), "the version, v, is NULL")
	v.Send(events(`{"id": 1, "v": 6}`)...)
	assert.JSONEq(t, `[{"id": 1, "v": 6}]`, v.View("ts"))
	v.Check()
}
