package query_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stream is one subscription. It reads only when asked, as a slow client does.
type stream struct {
	t     testing.TB
	read  func() (string, error)
	close func()
}

var transports = map[string]func(client, string) stream{"WebSocket": overWebSocket, "SSE": overSSE}

func (s stream) next() (r response) {
	s.t.Helper()
	var err error
	r.body, err = s.read()
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal([]byte(r.body), &r), r.body)
	return r
}

func (s stream) expect(data string) {
	s.t.Helper()
	assert.JSONEq(s.t, `{"data":`+data+`}`, s.next().body)
}

// end tells how the stream ended.
func (s stream) end() string {
	s.t.Helper()
	text, err := s.read()
	require.Error(s.t, err, text)
	return err.Error()
}

func (c client) bounded() (context.Context, func()) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*patience)
	c.t.Cleanup(cancel)
	return ctx, cancel
}

func overSSE(c client, text string) stream {
	c.t.Helper()
	ctx, cancel := c.bounded()
	answer, err := c.with("Accept", "text/event-stream").open(ctx, http.MethodPost, "/graphql", payload(text))
	require.NoError(c.t, err)
	lines := bufio.NewReader(answer.Body)
	return stream{t: c.t, close: cancel, read: func() (string, error) {
		for {
			line, err := lines.ReadString('\n')
			if data, isData := strings.CutPrefix(line, "data: "); isData || err != nil {
				return data, err
			}
		}
	}}
}

type socket struct {
	t    testing.TB
	ctx  context.Context
	conn *websocket.Conn
}

// dial sends only Origin, as a browser would.
func (c client) dial() (socket, error) {
	ctx, _ := c.bounded()
	options := &websocket.DialOptions{Subprotocols: []string{"graphql-transport-ws"}, HTTPHeader: http.Header{"Origin": c.header["Origin"]}}
	conn, _, err := websocket.Dial(ctx, c.base+"/graphql", options)
	if err == nil {
		conn.SetReadLimit(-1)
		c.t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return socket{c.t, ctx, conn}, err
}

// connect passes the client's headers in connection_init.
func (c client) connect() socket {
	c.t.Helper()
	s, err := c.dial()
	require.NoError(c.t, err)
	params := row{}
	for name := range c.header {
		params[name] = c.header.Get(name)
	}
	s.send(toJSON(c.t, row{"type": "connection_init", "payload": params}))
	require.JSONEq(c.t, `{"type":"connection_ack"}`, s.receive())
	return s
}

func (s socket) send(text string) {
	s.t.Helper()
	require.NoError(s.t, s.conn.Write(s.ctx, websocket.MessageText, []byte(text)))
}

func subscribeMessage(id, text string) string {
	return `{"type":"subscribe","id":"` + id + `","payload":` + payload(text) + `}`
}

// read passes over the server's pings.
func (s socket) read() (string, error) {
	for {
		if _, text, err := s.conn.Read(s.ctx); string(text) != `{"type":"ping"}` {
			return string(text), err
		}
	}
}

func (s socket) receive() string {
	s.t.Helper()
	text, err := s.read()
	require.NoError(s.t, err)
	return text
}

func overWebSocket(c client, text string) stream {
	c.t.Helper()
	s := c.connect()
	s.send(subscribeMessage("1", text))
	return stream{t: c.t, close: func() { _ = s.conn.CloseNow() }, read: func() (string, error) {
		text, err := s.read()
		if err != nil {
			return "", err
		}
		var message struct {
			Type    string
			Payload json.RawMessage
		}
		switch err := json.Unmarshal([]byte(text), &message); message.Type {
		case "complete":
			return "", io.EOF
		case "error":
			return `{"errors":` + string(message.Payload) + `}`, nil
		default:
			return string(message.Payload), err
		}
	}}
}
