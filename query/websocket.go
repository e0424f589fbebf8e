package query

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/query/internal/auth"
	"github.com/viewfold/viewfold/query/internal/engine"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/store"
)

const (
	subprotocol = "graphql-transport-ws"
	// mostPerSocket keeps one connection from taking all of the server's subscriptions.
	mostPerSocket = 100
)

// The close codes of graphql-transport-ws.
const (
	closeBadMessage     websocket.StatusCode = 4400
	closeNotInitialised websocket.StatusCode = 4401
	closeForbidden      websocket.StatusCode = 4403
	closeSubprotocol    websocket.StatusCode = 4406
	closeInitTimeout    websocket.StatusCode = 4408
	closeDuplicateID    websocket.StatusCode = 4409
	closeSecondInit     websocket.StatusCode = 4429
)

type message struct {
	ID      string          `json:"id,omitempty"`
	Type    string          `json:"type"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// A socket is one WebSocket. One goroutine reads it, and each operation has its own.
type socket struct {
	*Server
	conn    *websocket.Conn
	header  http.Header
	running sync.WaitGroup
	// initTimer closes a socket that does not say who it is.
	initTimer *time.Timer
	caller    *auth.Caller
	after     []store.Write

	lock       sync.Mutex
	operations map[string]*context.CancelFunc
}

func (s *Server) webSocket(w http.ResponseWriter, r *http.Request) {
	s.open.RLock()
	defer s.open.RUnlock()
	defer s.sockets.Add(-1)
	if limit := s.config.Limits.Subscriptions; s.sockets.Add(1) > int64(limit) {
		s.refuse(w, r, plainJSON, fault.New(fault.Limit, "this server has its limit of %d WebSockets", limit).WithStatus(http.StatusServiceUnavailable))
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{subprotocol}, OriginPatterns: s.config.Origins})
	if err != nil {
		return // Accept has answered
	}
	conn.SetReadLimit(int64(s.config.Limits.BodyBytes))
	k := &socket{Server: s, conn: conn, header: r.Header, operations: map[string]*context.CancelFunc{}}
	if conn.Subprotocol() != subprotocol {
		k.close(closeSubprotocol, "use the subprotocol "+subprotocol)
		return
	}
	k.serve(context.WithoutCancel(r.Context()))
}

// close also ends serve's read. It fails only if the socket is closed already.
func (k *socket) close(code websocket.StatusCode, reason string) { _ = k.conn.Close(code, reason) }

func (k *socket) serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer k.running.Wait()
	defer func() { _ = k.conn.CloseNow() }()
	defer cancel()
	defer context.AfterFunc(k.draining, func() { k.close(websocket.StatusGoingAway, errDraining.Message) })()
	k.initTimer = time.AfterFunc(k.config.Limits.SlowClient, func() { k.close(closeInitTimeout, "Connection initialisation timeout") })
	defer k.initTimer.Stop()
	for {
		_, text, err := k.conn.Read(ctx)
		if err != nil {
			return
		}
		if code, reason := k.handle(ctx, text); code != 0 {
			k.close(code, fault.Clip(reason))
			return
		}
	}
}

// handle gives a code and a reason if the socket must close.
func (k *socket) handle(ctx context.Context, text []byte) (websocket.StatusCode, string) {
	var m message
	if err := decode("the message", text, &m); err != nil {
		return closeBadMessage, err.Error()
	}
	switch m.Type {
	case "connection_init":
		return k.init(ctx, m.Payload)
	case "subscribe":
		return k.subscribe(ctx, m)
	case "complete":
		k.finish(m.ID, nil)
	case "ping":
		_ = k.write(ctx, encode(message{Type: "pong"})) // the next read fails too
	case "pong":
	default:
		return closeBadMessage, "the message's type is not one of " + subprotocol
	}
	return 0, ""
}

// init reads the payload's strings as headers, since a browser can set none on a WebSocket.
func (k *socket) init(ctx context.Context, payload json.RawMessage) (websocket.StatusCode, string) {
	if k.caller != nil {
		return closeSecondInit, "Too many initialisation requests"
	}
	k.initTimer.Stop()
	var params map[string]any
	if payload != nil {
		if err := decode("the payload", payload, &params); err != nil {
			return closeBadMessage, err.Error()
		}
	}
	nested, _ := params["headers"].(map[string]any)
	maps.Copy(params, nested)
	header := k.header.Clone()
	for name, value := range params {
		if text, ok := value.(string); ok {
			header.Set(name, text)
		}
	}
	var err error
	if k.after, err = store.ParseWrites(header[afterHeader]); err != nil {
		return closeBadMessage, err.Error()
	}
	if k.caller, err = k.auth.Identify(ctx, header); err != nil {
		return closeForbidden, k.public(err).Message
	}
	_ = k.write(ctx, encode(message{Type: "connection_ack"})) // the next read fails too
	k.running.Go(func() { k.tend(ctx) })
	return 0, ""
}

// tend keeps proxies from closing a quiet socket, and closes it when its token expires.
func (k *socket) tend(ctx context.Context) {
	life, end := k.lifetime(ctx, k.caller)
	defer end()
	for retry.Sleep(life, keepAlive) && k.write(ctx, encode(message{Type: "ping"})) == nil {
		continue
	}
	if errors.Is(context.Cause(life), errExpired) {
		k.close(closeForbidden, errExpired.Message)
	}
}

func (k *socket) subscribe(ctx context.Context, m message) (websocket.StatusCode, string) {
	var p parameters
	if k.caller == nil {
		return closeNotInitialised, "Unauthorized"
	} else if decode("the payload", m.Payload, &p) != nil || m.ID == "" || p.Query == nil {
		return closeBadMessage, "subscribe needs an id and a payload with a query"
	}
	request := &engine.Request{Query: *p.Query, Operation: p.OperationName, Variables: p.Variables, Caller: k.caller, After: k.after}

	k.lock.Lock()
	_, taken := k.operations[m.ID]
	full := len(k.operations) >= mostPerSocket
	k.lock.Unlock()
	switch {
	case taken:
		return closeDuplicateID, "Subscriber for " + m.ID + " already exists"
	case full:
		k.report(ctx, m.ID, fault.New(fault.Limit, "one WebSocket may have %d operations at once", mostPerSocket))
	default:
		k.start(ctx, m.ID, request)
	}
	return 0, ""
}

// start writes under the socket's context: a write that is cancelled closes the whole socket.
func (k *socket) start(ctx context.Context, id string, request *engine.Request) {
	operation, cancel := k.lifetime(ctx, k.caller)
	k.lock.Lock()
	k.operations[id] = &cancel
	k.lock.Unlock()
	head := `{"type":"next","id":` + string(encode(id)) + `,"payload":`
	k.running.Go(func() {
		var writeErr error
		err := k.engine.Stream(operation, request, func(response []byte) error {
			text := make([]byte, 0, len(head)+len(response)+1)
			writeErr = k.write(ctx, append(append(append(text, head...), response...), '}'))
			return writeErr
		})
		wanted := operation.Err() == nil && writeErr == nil
		if k.finish(id, &cancel); wanted {
			k.report(ctx, id, err)
		}
	})
}

// finish ends the operation with an id. Given only, it spares a later one that reuses the id.
func (k *socket) finish(id string, only *context.CancelFunc) {
	k.lock.Lock()
	defer k.lock.Unlock()
	if cancel := k.operations[id]; cancel != nil && (only == nil || only == cancel) {
		(*cancel)()
		delete(k.operations, id)
	}
}

// report tells the client how an operation ended.
func (k *socket) report(ctx context.Context, id string, err error) {
	m := message{ID: id, Type: "complete"}
	if err != nil {
		m.Type, m.Payload = "error", encode(k.public(err).List())
	}
	_ = k.write(ctx, encode(m)) // the next read fails too
}

// write closes the socket if the client does not take the message in time.
func (k *socket) write(ctx context.Context, text []byte) error {
	ctx, cancel := context.WithTimeout(ctx, k.config.Limits.SlowClient)
	defer cancel()
	err := k.conn.Write(ctx, websocket.MessageText, text)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		k.metrics.dropped.Inc()
		_ = k.conn.CloseNow()
	}
	return err
}
