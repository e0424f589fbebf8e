package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/retry"
)

// coordinator is a kmsg.Requestor for the broker that manages a group.
type coordinator struct {
	*Client
	group string
	found atomic.Pointer[broker]
}

// Request looks the broker up first, if it is not known.
func (c *coordinator) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	b := c.found.Load()
	if b == nil {
		find := kmsg.NewPtrFindCoordinatorRequest()
		find.CoordinatorKey = c.group
		resp, err := find.RequestWith(ctx, anyBroker{c.Client})
		if err != nil {
			return nil, err
		}
		if err := refusal(resp.ErrorCode, resp.ErrorMessage); err != nil {
			return nil, err
		}
		b = &broker{c.Client, address(resp.Host, resp.Port)}
		c.found.Store(b)
	}
	return b.Request(ctx, req)
}

// lose makes the next request look the broker up again.
func (c *coordinator) lose() { c.found.Store(nil) }

// DeleteGroup removes a consumer group and its offsets, if it exists. It fails while the group
// has members.
func (c *Client) DeleteGroup(ctx context.Context, group string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req := kmsg.NewPtrDeleteGroupsRequest()
	req.Groups = []string{group}
	for {
		resp, err := req.RequestWith(ctx, &coordinator{Client: c, group: group})
		if err == nil && len(resp.Groups) > 0 {
			err = kerr.ErrorForCode(resp.Groups[0].ErrorCode)
		}
		if err == nil || errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		if !kerr.IsRetriable(err) || !retry.Sleep(ctx, settleInterval) {
			return fmt.Errorf("delete the consumer group %s: %w", group, err)
		}
	}
}
