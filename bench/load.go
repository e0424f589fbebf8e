package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// warmTurns do not count. Node.js takes thousands of requests to reach its full speed.
const warmTurns = 2

// request is a GraphQL request.
type request struct {
	Query     string         `json:"query"`
	Variables map[string]any `json:"variables,omitempty"`
}

// wire returns the whole HTTP request. Sending bytes that are ready leaves the cores to the servers.
func (r request) wire(address string) []byte {
	body, _ := json.Marshal(r) // The variables are strings and numbers.
	return fmt.Appendf(nil, "POST /graphql HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", address, len(body), body)
}

// connection is a kept-alive connection to a GraphQL server.
type connection struct {
	net.Conn
	reader *bufio.Reader
	body   bytes.Buffer
}

func connect(ctx context.Context, address string) (*connection, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &connection{Conn: conn, reader: bufio.NewReaderSize(conn, 32<<10)}, nil
}

// send returns an answer that holds no error. It is valid until the next call.
func (c *connection) send(wire []byte) ([]byte, error) {
	if _, err := c.Write(wire); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	c.body.Reset()
	if _, err := io.Copy(&c.body, response.Body); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK || bytes.Contains(c.body.Bytes(), []byte(`"errors"`)) {
		return nil, fmt.Errorf("%s: %s", response.Status, &c.body)
	}
	return c.body.Bytes(), nil
}

// ask returns the data of the answer to one request.
func ask[T any](ctx context.Context, address string, r request) (T, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var answer struct{ Data T }
	c, err := connect(ctx, address)
	if err != nil {
		return answer.Data, err
	}
	body, err := c.send(r.wire(address))
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer.Data, err
}

// target is a server and the requests that it gets, in rotation.
type target struct {
	address  string
	requests []request
}

// compare returns the median requests a second of each target. They take turns.
func (t *trial) compare(ctx context.Context, connections int, targets ...target) ([]float64, error) {
	rates := make([][]float64, len(targets))
	for range warmTurns + t.runs {
		for i, target := range targets {
			rate, err := target.load(ctx, connections, t.duration)
			if err != nil {
				return nil, err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	medians := make([]float64, len(targets))
	for i := range rates {
		medians[i] = median(rates[i][warmTurns:])
	}
	return medians, nil
}

func (t target) load(ctx context.Context, connections int, duration time.Duration) (perSecond float64, err error) {
	var wires [][]byte
	for _, r := range t.requests {
		wires = append(wires, r.wire(t.address))
	}
	var sent atomic.Int64
	clients, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for range connections {
		clients.Go(func() error {
			c, err := connect(ctx, t.address)
			for err == nil && time.Since(start) < duration {
				_, err = c.send(wires[sent.Add(1)%int64(len(wires))])
			}
			return err
		})
	}
	err = clients.Wait()
	return float64(sent.Load()) / time.Since(start).Seconds(), err
}
