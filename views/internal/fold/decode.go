package fold

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/internal/metrics"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
)

// slabSize is how many small values are allocated at once.
const slabSize = 1024

// A topic is what the tables want from one Kafka topic: an action for each of the spec's routes.
type topic struct {
	spec    extract.Spec
	actions []*action
}

// An op is one action on one tuple of values.
type op struct {
	*action
	tuple []byte
}

func (f *Fold) compileTopics() error {
	for _, name := range f.projection.TopicNames() {
		f.topics[name] = &topic{spec: extract.Spec{Topic: name}}
	}
	for _, def := range f.projection.Topics {
		c := &compiler{Fold: f}
		path := func(setting, text string) (path extract.Path) {
			if at := "topics/" + def.Name + "/" + setting; text != "" {
				path = c.path(at, text)
				c.refuse(path.FromItem(), at, "%s is not known outside `each`", text)
			}
			return path
		}
		spec := &f.topics[def.Name].spec
		spec.Debezium = def.Envelope == views.Debezium
		spec.EventID, spec.EventType = path("event_id", def.EventID), path("event_type", def.EventType)
		if c.err != nil {
			return c.err
		}
	}
	return nil
}

// Extractor returns a new reader of a topic's records.
func (f *Fold) Extractor(registry *schema.Registry, topic string) *extract.Extractor {
	return extract.New(registry, f.topics[topic].spec)
}

// A decoder turns records into ops, for one goroutine.
type decoder struct {
	*Fold
	env       projector.Env
	readers   map[string]*reader
	lastTopic string
	last      *reader
	rows      handlerRows
	// ops, lists and ids are the free ends of slabs.
	ops   []op
	lists [][]op
	ids   []byte
}

type reader struct {
	*topic
	*extract.Extractor
	message    extract.Message
	passedOver prometheus.Counter
	warned     bool
}

// NewDecoder returns a decoder whose events suit [Fold.Apply].
func (f *Fold) NewDecoder(env projector.Env) projector.Decoder {
	d := &decoder{Fold: f, env: env, readers: map[string]*reader{}}
	d.rows.actions = map[rowForm]*action{}
	for name, t := range f.topics {
		d.readers[name] = &reader{topic: t, Extractor: f.Extractor(env.Registry, name), passedOver: metrics.PassedOver.WithLabelValues(f.projection.Name, name)}
	}
	return d.decode
}

func (d *decoder) decode(ctx context.Context, e *projector.Event) error {
	if e.Topic != d.lastTopic {
		d.lastTopic, d.last = e.Topic, d.readers[e.Topic]
	}
	r := d.last
	r.message = extract.Message{Key: e.Key, Value: e.Value, Headers: e.Headers, Time: e.Time, Partition: e.Partition, Offset: e.Offset}
	result, err := r.Extract(ctx, &r.message)
	if result != nil && result.ID != nil {
		e.ID = take(&d.ids, len(result.ID))
		copy(e.ID, result.ID)
	}
	if err != nil {
		return err
	}
	if len(result.Matches) == 0 {
		r.passedOver.Inc()
	}
	d.rows.ops, d.rows.tuple.Replaced = d.rows.ops[:0], 0
	for _, match := range result.Matches {
		switch a := r.actions[match.Route]; a.verb {
		case handle:
			err = d.rows.run(ctx, a, r, e.Record)
		case truncate:
			err = d.checkTruncate(ctx, a.table)
			fallthrough
		default:
			if result.Partial {
				a.table.overwrites.Store(false)
			}
			d.rows.ops = append(d.rows.ops, op{a, match.Tuple})
		}
		if err != nil {
			return err
		}
	}
	if n := result.Replaced + d.rows.tuple.Replaced; n > 0 {
		d.noteReplaced(ctx, r, e, n)
	}
	list := &take(&d.lists, 1)[0]
	*list, e.Data = take(&d.ops, len(d.rows.ops)), list
	copy(*list, d.rows.ops)
	return nil
}

// take cuts n zero values from a slab, which it renews when it runs out.
func take[T any](slab *[]T, n int) []T {
	if len(*slab) < n || *slab == nil {
		*slab = make([]T, max(n, slabSize))
	}
	cut := (*slab)[:n:n]
	*slab = (*slab)[n:]
	return cut
}

func (d *decoder) noteReplaced(ctx context.Context, r *reader, e *projector.Event, n int) {
	metrics.Replaced.WithLabelValues(d.projection.Name).Add(float64(n))
	level := slog.LevelWarn
	if r.warned {
		level = slog.LevelDebug
	}
	r.warned = true
	d.env.Log.Log(ctx, level, "PostgreSQL cannot store U+0000, so it is stored as U+FFFD", "topic", e.Topic, "partition", e.Partition, "offset", e.Offset)
}

// checkTruncate refuses a truncate that has no place in the order of the table's other changes.
func (d *decoder) checkTruncate(ctx context.Context, t *Table) error {
	partitions := len(t.Topics)
	if d.env.Kafka != nil {
		extents, err := d.env.Kafka.Extents(ctx, t.Topics)
		if err != nil {
			return outage{err}
		}
		partitions = len(extents)
	}
	if partitions > 1 {
		return fmt.Errorf("the source of table %s was truncated, but its changes come through %d partitions, "+
			"so there is no telling which rows came before the truncate", t.Name, partitions)
	}
	return nil
}

// An outage is an error that the consumer waits out, as it does for the registry.
type outage struct{ error }

func (outage) Is(target error) bool { return target == schema.ErrUnavailable }
