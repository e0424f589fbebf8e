package chaos

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A proxy stands between the processes and PostgreSQL, and can cut their connections.
type proxy struct {
	address string
	open    sync.Map
	trap    atomic.Pointer[trap]
}

// A trap springs once, when a client has sent the text. That client never gets the answer.
type trap struct {
	text   []byte
	sprung chan struct{}
}

func newProxy(t *testing.T, target string) *proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{address: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		p.cutAll()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				defer client.Close()
				if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target); err == nil {
					defer server.Close()
					p.relay(client, server)
				}
			}()
		}
	}()
	return p
}

func (p *proxy) relay(client, server net.Conn) {
	p.open.Store(client, nil)
	defer p.open.Delete(client)
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if trap := p.trap.Load(); trap != nil && bytes.Contains(buffer[:n], trap.text) && p.trap.CompareAndSwap(trap, nil) {
			_ = client.Close()
			defer close(trap.sprung)
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (p *proxy) cutAll() {
	for client := range p.open.Range {
		_ = client.(net.Conn).Close()
	}
}

// cutAfter sets a trap, and returns a channel that is closed when it has sprung.
func (p *proxy) cutAfter(text string) <-chan struct{} {
	trap := &trap{[]byte(text), make(chan struct{})}
	p.trap.Store(trap)
	return trap.sprung
}
