package cli_test

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
)

const library = `projection: library
tables:
  books: {topic: books, key: [isbn], columns: {isbn: text, copies: bigint}}
views:
  books:
    type: Book
    from: books
    fields:
      isbn: books.isbn
      copies_held: coalesce(books.copies, 0)
`

// devRun is a running `projector dev`, with what it printed.
type devRun struct {
	*background
	// terminal has the variables that it told the user to export.
	terminal    program
	url, sample string
}

func startDev(t *testing.T, p program, args ...string) *devRun {
	t.Helper()
	d := &devRun{background: start(t, p.command(t, append([]string{"dev", "--listen", "127.0.0.1:0"}, args...)...))}
	d.awaitOutput(t, "export SCHEMA_REGISTRY_URL")
	for _, export := range regexp.MustCompile(`export (\w+=)'(.*)'`).FindAllStringSubmatch(d.String(), -1) {
		d.terminal = append(d.terminal, export[1]+export[2])
	}
	curl := regexp.MustCompile(`curl (\S+)/graphql .*\n.*"query": "(.*)"`).FindStringSubmatch(d.String())
	require.NotNil(t, curl, d.String())
	d.url, d.sample = curl[1], curl[2]
	return d
}

func (d *devRun) get(t require.TestingT, path string) string {
	response, err := http.Get(d.url + path)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func (d *devRun) query(t require.TestingT, text string) string {
	return d.get(t, "/graphql?query="+url.QueryEscape(text))
}

func (d *devRun) awaitAnswer(t *testing.T, query, want string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, d.query(c, query), want) })
}

func (d *devRun) database(t *testing.T) *url.URL {
	t.Helper()
	address, err := url.Parse(strings.TrimPrefix(d.terminal[0], "DATABASE_URL="))
	require.NoError(t, err)
	return address
}

func (d *devRun) interrupt(t *testing.T) {
	t.Helper()
	require.NoError(t, d.Process.Signal(os.Interrupt))
	require.NoError(t, d.Wait(), d.String())
}

func TestDevRunsTheShopAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	scratch, err := os.MkdirTemp("", "viewfold-dev-") // The server's user could not reach t.TempDir.
	require.NoError(t, err)
	defer os.RemoveAll(scratch)
	require.NoError(t, os.Chmod(scratch, 0o777))
	production := testenv.EmptyDatabaseURL(t)
	d := startDev(t, program{"TMPDIR=" + scratch, "DATABASE_URL=" + production})

	first := d.query(t, d.sample)
	assert.Regexp(t, `"customerName":"\pL.*"productName":"\w`, first)
	eventually(t, func(c *assert.CollectT) { assert.NotEqual(c, first, d.query(c, d.sample)) })
	assert.Contains(t, d.get(t, "/"), "<html")
	d.terminal.succeeds(t, "", "verify", "shop")

	d.interrupt(t)
	assert.NotContains(t, d.String(), "level=ERROR")
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
	_, err = testenv.Open(t, production).Exec(t.Context(), "CREATE SCHEMA viewfold")
	require.NoError(t, err, "DATABASE_URL is left alone")
}

func TestPostgresEndsWhenDevIsKilled(t *testing.T) {
	t.Parallel()
	d := startDev(t, nil, "--views", tempFile(t, "library.yaml", library))
	require.NoError(t, d.Process.Kill())
	eventually(t, func(c *assert.CollectT) {
		conn, err := net.Dial("tcp", d.database(t).Host)
		if !assert.Error(c, err) {
			conn.Close()
		}
	})
}

func TestDevAppliesEachSaveAndOutlivesAMistake(t *testing.T) {
	t.Parallel()
	file := tempFile(t, "library.yaml", library)
	save := func(text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0o600)) }
	d := startDev(t, nil, "--views", file)
	d.terminal.succeeds(t, `{"isbn": "a", "copies": 4}`, "produce", "books", "--key", "isbn", "--schema", tempFile(t, "book.avsc", bookSchema))
	d.awaitAnswer(t, d.sample, `{"isbn":"a","copiesHeld":"4"}`)

	save(library + "      twice: books.copis * 2\n")
	d.awaitOutput(t, "library.yaml:11")
	assert.Contains(t, d.query(t, d.sample), `"copiesHeld":"4"`)
	save(library + "      twice: books.copies * 2\n")
	d.awaitAnswer(t, "{ books { nodes { twice } } }", `"twice":"8"`)
	save(library)
	d.awaitAnswer(t, "{ books { nodes { twice } } }", `Cannot query field`)
	d.interrupt(t)
}

func TestDevKeepsItsDataInAFolder(t *testing.T) {
	t.Parallel()
	args := []string{"--views", tempFile(t, "library.yaml", library), "--data", filepath.Join(t.TempDir(), "data")}
	d := startDev(t, nil, args...)
	d.terminal.succeeds(t, `{"isbn": "a"}`, "produce", "books", "--schema", tempFile(t, "book.avsc", bookSchema))
	d.awaitAnswer(t, d.sample, `"isbn":"a"`)
	assert.Contains(t, program{}.fails(t, "", append([]string{"dev", "--listen", "127.0.0.1:0"}, args...)...), "postmaster.pid")
	d.interrupt(t)

	d = startDev(t, nil, args...)
	d.terminal.succeeds(t, `{"isbn": "b"}`, "produce", "books")
	d.awaitAnswer(t, "{ books { totalCount } }", `"totalCount":2`)
	assert.Regexp(t, `books +\S+ +2 `, d.terminal.succeeds(t, "", "rebuild", "library"))
	d.interrupt(t)
}

func TestDevRelaysItsOutbox(t *testing.T) {
	t.Parallel()
	d := startDev(t, nil, "--views", tempFile(t, "library.yaml", strings.Replace(library, "topic: books", "topic: outbox.event.book", 1)))
	d.terminal.succeeds(t, "", "produce", "outbox.event.book", "--schema", tempFile(t, "book.avsc", bookSchema))
	// The value is in Confluent's framing with the first schema's id: the isbn "a", and one copy.
	_, err := testenv.Open(t, d.database(t).String()).Exec(t.Context(), `INSERT INTO viewfold.outbox (id, aggregatetype, aggregateid, type, payload)
		VALUES (gen_random_uuid(), 'book', 'a', 'Book', '\x0000000001026102')`)
	require.NoError(t, err)
	d.awaitAnswer(t, d.sample, `{"isbn":"a","copiesHeld":"1"}`)
	d.interrupt(t)
}

func TestDevRefusesWhatWouldDoHarm(t *testing.T) {
	t.Parallel()
	assert.Contains(t, program{}.fails(t, "", "dev", "--kafka-brokers", testenv.FakeKafka(t).ListenAddrs()[0]), "give --views")
	assert.Contains(t, program{}.fails(t, "", "dev", "--listen", ":0"), "--public")
}
