package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/model"
)

const mostWrites = 16

// Write is an event that a client waits for: by its id, or else by its position.
type Write struct {
	text, id, topic string
	partition       int32
	offset          int64
}

// ParseWrites reads the values of Viewfold-After headers, each a list with commas.
func ParseWrites(headers []string) (writes []Write, err error) {
	for _, header := range headers {
		for text := range strings.SplitSeq(header, ",") {
			if text = strings.TrimSpace(text); text == "" {
				continue
			}
			w, ok := parseWrite(text)
			if !ok {
				return nil, fault.New(fault.BadRequest, "Viewfold-After is %q; write TOPIC:PARTITION:OFFSET or event:ID", w.text)
			}
			if writes = append(writes, w); len(writes) > mostWrites {
				return nil, fault.New(fault.Limit, "Viewfold-After names more than %d events; name only the last of each partition", mostWrites)
			}
		}
	}
	return writes, nil
}

// parseWrite fills in both forms for "event:1:2", which is a position if a topic is named event.
func parseWrite(text string) (w Write, ok bool) {
	w.text = fault.Clip(text)
	if id, isID := strings.CutPrefix(text, "event:"); isID {
		w.id = id
	}
	if parts := strings.Split(text, ":"); len(parts) == 3 {
		partition, partitionErr := strconv.ParseUint(parts[1], 10, 31)
		offset, offsetErr := strconv.ParseUint(parts[2], 10, 63)
		if partitionErr == nil && offsetErr == nil {
			w.topic, w.partition, w.offset = parts[0], int32(partition), int64(offset)
		}
	}
	return w, w.id != "" || w.topic != ""
}

// A standing says where an event is in one projection. Those that are not applied are reasons of STALE.
type standing string

const (
	applied    standing = "APPLIED"
	behind     standing = "BEHIND"
	stopped    standing = "STOPPED"
	parked     standing = "PARKED"
	unknowable standing = "NOT_TRACKED"
)

var explanations = map[standing]string{
	behind:     "has not reached the views yet; try again",
	stopped:    "lies behind a bad event that stopped its partition; an operator can see it with `projector status`",
	parked:     "was parked as a dead letter; an operator can see it with `projector dead-letters list`",
	unknowable: "cannot be followed: no projection reads its topic, or the topic has no event_id",
}

// Await returns once the writes are in those of the schema's projections that a query reads. It
// holds no connection while it waits. If the schema is replaced, it returns ErrSwapped.
func (s *Store) Await(ctx context.Context, schema *model.Schema, reads []*model.Projection, writes []Write, deadline time.Time) error {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for late := false; len(writes) > 0; {
		state := s.State()
		if state.Schema != schema {
			return ErrSwapped
		}
		at, err := s.standing(ctx, schema, reads, writes[0])
		switch {
		case err != nil:
			return err
		case at == applied:
			writes = writes[1:]
			continue
		case late, at == parked, at == unknowable:
			stale := fault.New(fault.Stale, "%s %s", writes[0].text, explanations[at])
			stale.Extensions.Reason = string(at)
			return stale
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-timer.C:
			late = true
		case <-state.Next():
		}
	}
	return nil
}

func (s *Store) standing(ctx context.Context, schema *model.Schema, reads []*model.Projection, w Write) (standing, error) {
	switch {
	case len(readers(schema.Projections, w.topic)) > 0:
		return worst(readers(reads, w.topic), func(p *model.Projection) (standing, error) { return s.byPosition(ctx, p, w) })
	case w.id == "":
		return unknowable, nil
	}
	// An id does not name its topic. Whichever projection meets the event first tells which it is.
	result := unknowable
	for _, finder := range schema.Projections {
		for _, topic := range finder.Topics {
			at, err := s.byID(ctx, finder, topic.Name, w.id)
			switch {
			case err != nil:
				return "", err
			case at == behind:
				result = behind
			case at != unknowable:
				return worst(readers(reads, topic.Name), func(p *model.Projection) (standing, error) {
					if p == finder {
						return at, nil
					}
					return s.byID(ctx, p, topic.Name, w.id)
				})
			}
		}
	}
	return result, nil
}

func readers(projections []*model.Projection, topic string) []*model.Projection {
	return slices.DeleteFunc(slices.Clone(projections), func(p *model.Projection) bool {
		return !slices.ContainsFunc(p.Topics, func(t catalog.Topic) bool { return t.Name == topic })
	})
}

func worst(projections []*model.Projection, find func(*model.Projection) (standing, error)) (standing, error) {
	for _, p := range projections {
		if at, err := find(p); at != applied {
			return at, err
		}
	}
	return applied, nil
}

var positionStatement = NewStatement(`
	SELECT coalesce((
		SELECT CASE
			WHEN EXISTS (SELECT FROM viewfold.dead_letters WHERE (consumer, topic, partition, "offset") = ($1, $2, $3, $4)) THEN 'PARKED'
			WHEN next_offset > $4 THEN 'APPLIED'
			WHEN error IS NOT NULL THEN 'STOPPED'
		END
		FROM viewfold.offsets WHERE (consumer, topic, partition) = ($1, $2, $3)), 'BEHIND')`, nil)

func (s *Store) byPosition(ctx context.Context, p *model.Projection, w Write) (standing, error) {
	return s.ask(ctx, positionStatement, p.Version, w.topic, w.partition, w.offset)
}

func (s *Store) byID(ctx context.Context, p *model.Projection, topic, id string) (standing, error) {
	if !slices.Contains(p.Topics, catalog.Topic{Name: topic, EventIDs: true}) {
		return unknowable, nil
	}
	return s.ask(ctx, NewStatement(`
		SELECT CASE
			WHEN EXISTS (SELECT FROM `+catalog.Inbox(p.Version)+` WHERE id = $2) THEN 'APPLIED'
			WHEN EXISTS (SELECT FROM viewfold.dead_letters WHERE consumer = $1 AND event_id = $2) THEN 'PARKED'
			ELSE 'BEHIND'
		END`, nil), p.Version, fmt.Sprintf("%x", catalog.InboxID(topic, []byte(id))))
}

func (s *Store) ask(ctx context.Context, statement *Statement, args ...any) (at standing, err error) {
	params := make([][]byte, len(args))
	for i, arg := range args {
		params[i] = fmt.Append(nil, arg)
	}
	err = s.Row(ctx, statement, params, func(row [][]byte) error {
		at = standing(row[0])
		return nil
	})
	return at, err
}
