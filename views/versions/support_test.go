package versions_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const definition = `
projection: library
topics:
  LOANS: {event_id: $header.id}
tables:
  books:
    topic: BOOKS
    key: [id]
    columns: {id: {type: integer, from: $key}, title: text, price: integer}
  loans:
    topic: LOANS
    key: [book]
    columns: {book: integer, days: integer}
    events:
      Lent: {add: {days: days}}
views:
  books:
    type: Book
    from: books
    join:
      loan: {table: loans, match: {book: books.id}}
    fields:
      id: books.id
      title: books.title
      price: books.price
      days: loan.days
`

// A library is a database, two topics, and a projection that joins them.
type library struct {
	*testing.T
	projector.Env
	url, books, loans string
	brokers           []string
	book, lent        *schema.Writer
	loanIDs           int
	log               *logBuffer
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func (b *logBuffer) reset() {
	b.Lock()
	defer b.Unlock()
	b.text.Reset()
}

func newLibrary(t *testing.T, bookConfig ...string) *library {
	t.Helper()
	t.Parallel()
	return openLibrary(t, testenv.EmptyDatabaseURL(t), bookConfig...)
}

func openLibrary(t *testing.T, url string, bookConfig ...string) *library {
	t.Helper()
	l := &library{T: t, url: url, brokers: testenv.Brokers(t), log: &logBuffer{}}
	l.books, l.loans = testenv.Topic(t, l.brokers, "books", 1, bookConfig...), testenv.Topic(t, l.brokers, "loans", 2)
	var err error
	l.Env, err = projector.Connect(t.Context(), projector.Config{
		DatabaseURL: url, Kafka: projector.KafkaConfig{Brokers: l.brokers}, Registry: schema.Config{URL: testenv.Registry(t)},
		Log: slog.New(slog.NewTextHandler(l.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		if l.Close(); t.Failed() {
			t.Log(l.log)
		}
	})
	l.book, err = l.Registry.Register(t.Context(), l.books+"-value",
		`{"type": "record", "name": "Book", "fields": [{"name": "title", "type": "string"}, {"name": "price", "type": "long"}]}`)
	require.NoError(t, err)
	l.lent, err = l.Registry.Register(t.Context(), l.loans+"-value",
		`{"type": "record", "name": "Lent", "fields": [{"name": "book", "type": "int"}, {"name": "days", "type": "long"}]}`)
	require.NoError(t, err)
	return l
}

// ctx bounds a call, so that one that hangs fails with the log.
func (l *library) ctx() context.Context {
	ctx, cancel := context.WithTimeout(l.Context(), 90*time.Second)
	l.Cleanup(cancel)
	return ctx
}

// define returns the definition with edits, each an old and a new text.
func (l *library) define(edits ...string) []*views.Projection {
	l.Helper()
	text := definition
	for i := 0; i < len(edits); i += 2 {
		require.Contains(l, text, edits[i])
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	projections, err := views.Parse("library.yaml", []byte(strings.NewReplacer("BOOKS", l.books, "LOANS", l.loans).Replace(text)))
	require.NoError(l, err)
	return projections
}

var (
	parking    = []string{"projection: library", "projection: library\non_error: park"}
	widePrices = []string{"price: integer", "price: bigint"}
	shouting   = []string{"title: books.title", "title: upper(books.title)"}
)

func (l *library) bookRecord(id int, title string, price int64) projector.Record {
	value, err := l.book.Encode(map[string]any{"title": title, "price": price})
	require.NoError(l, err)
	return projector.Record{Topic: l.books, Key: []byte(strconv.Itoa(id)), Value: value}
}

func (l *library) loanRecord(book int, days int64) projector.Record {
	value, err := l.lent.Encode(map[string]any{"book": book, "days": days})
	require.NoError(l, err)
	l.loanIDs++
	return projector.Record{Topic: l.loans, Key: []byte(strconv.Itoa(book)), Value: value,
		Headers: []kafka.Header{{Key: "id", Value: []byte(strconv.Itoa(l.loanIDs))}}}
}

func (l *library) send(records ...projector.Record) {
	l.Helper()
	require.NoError(l, l.Kafka.Produce(l.ctx(), records))
}

func (l *library) shelve(id int, title string, price int64) { l.send(l.bookRecord(id, title, price)) }
func (l *library) lend(book int, days int64)                { l.send(l.loanRecord(book, days)) }

func (l *library) tryRun(edits ...string) error {
	return versions.Run(l.ctx(), l.Env, l.define(edits...), versions.RunOptions{UntilCaughtUp: true})
}

func (l *library) run(edits ...string) {
	l.Helper()
	require.NoError(l, l.tryRun(edits...))
}

// worker runs until the test ends, or until stop is called.
func (l *library) worker(edits ...string) (stop func()) {
	ctx, cancel := context.WithCancel(l.Context())
	projections := l.define(edits...)
	var task sync.WaitGroup
	task.Go(func() {
		if err := versions.Run(ctx, l.Env, projections, versions.RunOptions{}); ctx.Err() == nil {
			assert.NoError(l, err)
		}
	})
	stop = func() {
		cancel()
		task.Wait()
	}
	l.Cleanup(stop)
	return stop
}

func (l *library) rebuild(options versions.RebuildOptions, edits ...string) (*versions.Outcome, error) {
	return versions.Rebuild(l.ctx(), l.Env, "library", l.define(edits...), options)
}

func (l *library) exec(sql string) {
	l.Helper()
	_, err := l.DB.Exec(l.ctx(), sql)
	require.NoError(l, err)
}

func (l *library) tryColumn(sql string) ([]string, error) {
	rows, _ := l.DB.Query(l.ctx(), sql)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (l *library) column(sql string) []string {
	l.Helper()
	values, err := l.tryColumn(sql)
	require.NoError(l, err)
	return values
}

const shelfSQL = `SELECT concat_ws(' ', id, title, price, days) FROM library.books ORDER BY id`

func (l *library) shelf() []string { return l.column(shelfSQL) }

func (l *library) await(sql string, want ...string) {
	l.Helper()
	require.EventuallyWithT(l, func(c *assert.CollectT) {
		got, err := l.tryColumn(sql)
		require.NoError(c, err)
		assert.Equal(c, strings.Join(want, "\n"), strings.Join(got, "\n"))
	}, time.Minute, 20*time.Millisecond)
}

func (l *library) awaitLog(text string) {
	l.Helper()
	require.Eventually(l, func() bool { return strings.Contains(l.log.String(), text) }, time.Minute, 20*time.Millisecond, text)
}

// roles lists each version's number and role.
func (l *library) roles() (roles []string) {
	l.Helper()
	all, err := versions.List(l.ctx(), l.Env, "")
	require.NoError(l, err)
	for _, s := range all {
		roles = append(roles, strconv.Itoa(s.Version)+" "+s.Role)
	}
	return roles
}

func (l *library) client(options ...kgo.Opt) *kgo.Client {
	l.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(l.brokers...), kgo.MetadataMinAge(10*time.Millisecond))...)
	require.NoError(l, err)
	l.Cleanup(client.Close)
	return client
}

func (l *library) admin() *kadm.Client { return kadm.NewClient(l.client()) }

// expire deletes the records of the books below an offset, as retention would.
func (l *library) expire(offset int64) {
	l.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(l.books, 0, offset, -1)
	result, err := l.admin().DeleteRecords(l.ctx(), offsets)
	require.NoError(l, err)
	require.NoError(l, result.Error())
}

func (l *library) skip(topic string) []projector.Skipped {
	l.Helper()
	skipped, err := projector.Skip(l.ctx(), l.Env, "library", projector.Selection{Topic: topic})
	require.NoError(l, err)
	return skipped
}
