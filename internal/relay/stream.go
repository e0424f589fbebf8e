package relay

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// silenceLimit is how long the server may leave the relay's reports unanswered.
const silenceLimit = 30 * time.Second

// A stream reads pgoutput's messages. It never waits for Kafka, so the slot always keeps up.
type stream struct {
	conn *pgconn.PgConn
	to   *news
	// position is as far as the server has read the log, whichever tables it was about.
	position  pglogrepl.LSN
	xid       uint32
	seqColumn int
}

func (s *stream) read(ctx context.Context) error {
	for heard := time.Now(); time.Since(heard) < silenceLimit; {
		err := pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: s.position, ReplyRequested: true})
		if err != nil {
			return err
		}
		round, cancel := context.WithTimeout(ctx, statusInterval)
		for err = s.receive(round); err == nil; err = s.receive(round) {
			heard = time.Now()
		}
		cancel()
		if !pgconn.Timeout(err) || ctx.Err() != nil {
			return err
		}
	}
	return fmt.Errorf("the server has sent nothing for %s", silenceLimit)
}

func (s *stream) receive(ctx context.Context) error {
	message, err := s.conn.ReceiveMessage(ctx)
	switch m := message.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(m)
	case *pgproto3.CopyData:
		if m.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
			keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(m.Data[1:])
			s.position = max(s.position, keepalive.ServerWALEnd)
			return err
		}
		data, err := pglogrepl.ParseXLogData(m.Data[1:])
		if err != nil {
			return err
		}
		return s.decode(data.WALData)
	}
	return err
}

func (s *stream) decode(data []byte) error {
	message, err := pglogrepl.Parse(data)
	switch m := message.(type) {
	case *pglogrepl.RelationMessage:
		s.seqColumn = slices.IndexFunc(m.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == "seq" })
		if m.Namespace != "viewfold" || m.RelationName != "outbox" || s.seqColumn < 0 {
			return fmt.Errorf("the publication %s must hold viewfold.outbox alone, with its column seq", publication)
		}
	case *pglogrepl.BeginMessage:
		s.xid = m.Xid
	case *pglogrepl.InsertMessage:
		seq, err := strconv.ParseInt(string(m.Tuple.Columns[s.seqColumn].Data), 10, 64)
		if err != nil {
			return err
		}
		s.to.add(s.xid, seq)
	case *pglogrepl.CommitMessage:
		s.position = max(s.position, m.TransactionEndLSN)
		s.to.wake.raise()
	}
	return err
}
