package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrHandshake marks a broker that is up, but with which TLS or SASL fails. Waiting does not mend
// that, so a command that is starting should give up.
var ErrHandshake = errors.New("the handshake failed")

// Check asks the seeds for the cluster's metadata. It returns nil if one answers. Otherwise the error
// wraps ErrHandshake if the TLS or SASL settings are at fault, and anything else is an outage.
func (c *Client) Check(ctx context.Context) (err error) {
	for _, addr := range c.seeds {
		seed := broker{c, addr}
		failure := seed.greet(ctx)
		if hungUp(failure) && !errors.Is(failure, ErrHandshake) {
			failure = seed.explainHangUp(ctx, failure)
		}
		if failure == nil {
			return nil
		}
		if !errors.Is(err, ErrHandshake) {
			err = failure
		}
	}
	return err
}

func (b broker) greet(ctx context.Context) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	_, err := req.RequestWith(ctx, b)
	return err
}

// explainHangUp finds out why a broker hung up. So does a proxy whose broker is down, and therefore
// the settings are blamed only if the broker answers to others. These probes carry no credentials.
func (b broker) explainHangUp(ctx context.Context, failure error) error {
	plain, encrypted := b.probe(ctx, nil) == nil, false
	if !plain {
		err := b.probe(ctx, &tls.Config{})
		encrypted = err == nil || refusedByTLS(err)
	}
	if !plain && !encrypted {
		return failure
	}
	if failure = b.greet(ctx); !hungUp(failure) || errors.Is(failure, ErrHandshake) {
		return failure // it has come up meanwhile
	}
	cause := "it asks for a SASL user name and password, or a client certificate"
	switch ours := b.transport.TLS != nil; {
	case plain && ours:
		cause = "it does not speak TLS on this port"
	case encrypted && !ours:
		cause = "it expects TLS"
	case plain:
		cause = "it asks for a SASL user name and password"
	}
	return fmt.Errorf("the Kafka broker %s: %w: %s", b.addr, ErrHandshake, cause)
}

// probe asks for the broker's versions, which needs no login.
func (b broker) probe(ctx context.Context, encryption *tls.Config) error {
	other := &Client{transport: newTransport(encryption, nil)}
	defer other.Close()
	_, err := broker{other, b.addr}.send(ctx, kmsg.NewPtrApiVersionsRequest())
	return err
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func refusedByTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, ok := errors.AsType[*net.OpError](err)
	return untrusted || ok && op.Op == "remote error" // how crypto/tls reports the peer's alert
}

// explain says what a failed request means. loggingIn is whether it failed during SASL's exchange.
func (c *Client) explain(err error, loggingIn bool) error {
	switch {
	case errors.Is(err, kafkago.SASLAuthenticationFailed), loggingIn && hungUp(err):
		return fmt.Errorf("%w: the user name %q or its password was refused: %w", ErrHandshake, c.username, err)
	case errors.Is(err, kafkago.IllegalSASLState):
		return fmt.Errorf("%w: it takes no SASL login on this port: %w", ErrHandshake, err)
	case errors.Is(err, kafkago.UnsupportedSASLMechanism), refusedByTLS(err), errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%w: %w", ErrHandshake, err)
	case hungUp(err):
		return fmt.Errorf("the connection was closed (if it always is, check the TLS settings and the SASL user name and password): %w", err)
	}
	return err
}

// loginKey finds, in a request's context, the *atomic.Bool that is set while it logs in.
type loginKey struct{}

// watchedLogin notes when a login begins. Some brokers refuse a password by hanging up, which
// kafka-go reports like any other lost connection.
type watchedLogin struct{ sasl.Mechanism }

// Start implements sasl.Mechanism.
func (w watchedLogin) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	if loggingIn, ok := ctx.Value(loginKey{}).(*atomic.Bool); ok {
		loggingIn.Store(true)
	}
	return w.Mechanism.Start(ctx)
}
