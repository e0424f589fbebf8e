package kafka

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/retry"
)

const (
	// requestTimeout is how long a broker may take beyond the wait that a request asks of it.
	requestTimeout   = 15 * time.Second
	maxResponseBytes = 256 << 20
)

// spoken holds the oldest and newest version of each request whose fields this package fills in.
var spoken = map[kmsg.Key][2]int16{
	kmsg.Produce: {3, 9}, kmsg.Fetch: {4, 13}, kmsg.ListOffsets: {2, 7}, kmsg.Metadata: {4, 12},
	kmsg.FindCoordinator: {0, 3}, kmsg.JoinGroup: {1, 7}, kmsg.SyncGroup: {0, 5}, kmsg.Heartbeat: {0, 4},
	kmsg.LeaveGroup: {0, 4}, kmsg.OffsetCommit: {2, 8}, kmsg.DeleteGroups: {0, 2},
	kmsg.CreateTopics: {4, 7}, kmsg.DescribeConfigs: {1, 4},
}

// broker is a kmsg.Requestor for one address.
type broker struct {
	*Client
	addr string
}

// Request sends req in the newest version that both sides speak.
func (b broker) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if err := b.negotiate(ctx, req); err != nil {
		return nil, err
	}
	resp, err := b.send(ctx, req)
	if throttled, ok := resp.(kmsg.ThrottleResponse); ok {
		if millis, byClient := throttled.Throttle(); byClient && millis > 0 {
			retry.Sleep(ctx, time.Duration(millis)*time.Millisecond)
		}
	}
	return resp, err
}

func (b broker) negotiate(ctx context.Context, req kmsg.Request) error {
	offered, ok := b.versions.Load(b.addr)
	if !ok {
		resp, err := b.send(ctx, kmsg.NewPtrApiVersionsRequest())
		if err != nil {
			return err
		}
		offered = resp
		b.versions.Store(b.addr, resp)
	}
	ours := spoken[kmsg.Key(req.Key())]
	for _, theirs := range offered.(*kmsg.ApiVersionsResponse).ApiKeys {
		if version := min(ours[1], theirs.MaxVersion); theirs.ApiKey == req.Key() && version >= max(ours[0], theirs.MinVersion) {
			req.SetVersion(version)
			return nil
		}
	}
	b.versions.Delete(b.addr)
	return fmt.Errorf("the Kafka broker %s speaks none of versions %d to %d of the %s request", b.addr, ours[0], ours[1], kmsg.NameForKey(req.Key()))
}

func (b broker) send(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	timeout := requestTimeout
	switch req.(type) {
	case *kmsg.JoinGroupRequest, *kmsg.SyncGroupRequest:
		timeout += rebalanceTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The frame is built here because the transport may still be sending it after ctx has ended.
	e := &exchange{frame: formatter.AppendRequest(nil, req, correlation), response: req.ResponseKind()}
	if _, err := b.transport.RoundTrip(context.WithValue(ctx, loginKey{}, &e.loggingIn), kafkago.TCP(b.addr), e); err != nil {
		b.versions.Delete(b.addr) // it may come back as another release
		return nil, fmt.Errorf("the Kafka broker %s: %w", b.addr, b.explain(err, e.loggingIn.Load()))
	}
	return e.response, nil
}

// anyBroker is a kmsg.Requestor that tries brokers until one answers.
type anyBroker struct{ *Client }

// Request returns the first answer, or the last failure.
func (c anyBroker) Request(ctx context.Context, req kmsg.Request) (resp kmsg.Response, err error) {
	c.mu.Lock()
	addrs := slices.Concat(c.brokers, c.seeds)
	c.mu.Unlock()
	for i, addr := range addrs {
		if slices.Contains(addrs[:i], addr) {
			continue
		}
		if resp, err = (broker{c.Client, addr}).Request(ctx, req); err != nil {
			continue
		}
		if metadata, ok := resp.(*kmsg.MetadataResponse); ok {
			known := []string{addr}
			for _, b := range metadata.Brokers {
				known = append(known, address(b.Host, b.Port))
			}
			c.mu.Lock()
			c.brokers = known
			c.mu.Unlock()
		}
		break
	}
	return resp, err
}

// refusal turns an error code, and the broker's own words if it sent any, into an error or nil.
func refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		return fmt.Errorf("%w (%s)", err, *message)
	}
	return err
}

// A connection carries one request at a time and any error closes it, so one id serves for all.
const correlation = 1

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// An exchange carries a kmsg request over one of the transport's connections.
type exchange struct {
	frame    []byte
	response kmsg.Response
	// loggingIn is set from the start of a SASL login until the request is sent.
	loggingIn atomic.Bool
}

// ApiKey implements protocol.Message.
func (e *exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(e.response.Key()) } //nolint:revive // kafka-go's spelling

// Required implements protocol.RawExchanger.
func (e *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

// RawExchange implements protocol.RawExchanger.
func (e *exchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	e.loggingIn.Store(false)
	if _, err := conn.Write(e.frame); err != nil {
		return nil, err
	}
	var header [8]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size < 4 || size > maxResponseBytes || binary.BigEndian.Uint32(header[4:]) != correlation {
		return nil, fmt.Errorf("not a Kafka response of at most %d MiB: it starts with % x", maxResponseBytes>>20, header)
	}
	body := kbin.Reader{Src: make([]byte, size-4)}
	if _, err := io.ReadFull(conn, body.Src); err != nil {
		return nil, err
	}
	if e.response.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return e, e.response.ReadFrom(body.Src)
}
