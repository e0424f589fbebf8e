package projector

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
)

// State says who may write for a consumer.
type State string

// The states of a consumer.
const (
	// Loading lets only the holder of the lease write.
	Loading State = "loading"
	// Running lets any worker write.
	Running State = "running"
	// Paused lets no one write.
	Paused State = "paused"
)

// Every batch holds this lock shared, so whoever holds it alone sees the offsets stand still.
const consumerLock = "hashtext('viewfold.consumer')"

const leaseTime = 5 * time.Second

// Claim makes others that claim a name wait until tx ends. Skips and commands go by name, so it
// fails if a projection and a standalone consumer would share one.
func Claim(ctx context.Context, tx pgx.Tx, name string, standalone bool) error {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('viewfold.name'), hashtext($1))`, name); err != nil {
		return err
	}
	var taken bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM viewfold.consumers WHERE name = $1 AND standalone <> $2)`, name, standalone).Scan(&taken)
	if taken {
		return fmt.Errorf("a projection and a consumer cannot both be named %s", name)
	}
	return err
}

// Create adds a consumer, in the state Loading, and returns its ID. The label tells it from other
// consumers of the same name in the name of its Kafka group.
func Create(ctx context.Context, tx pgx.Tx, name, label string) (int32, error) {
	group := strings.Join([]string{"viewfold", name, label, uuid.NewString()[:8]}, ".")
	var id int32
	err := tx.QueryRow(ctx, `INSERT INTO viewfold.consumers (name, kafka_group, state) VALUES ($1, $2, $3) RETURNING id`,
		name, group, Loading).Scan(&id)
	if err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (id uuid NOT NULL, seen bigint NOT NULL); ALTER TABLE %[1]s REPLICA IDENTITY FULL", catalog.Inbox(id)))
	return id, err
}

// Hold waits for the consumer's batches to end, and keeps new ones waiting until tx ends.
func Hold(ctx context.Context, tx pgx.Tx, id int32) error {
	_, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock("+consumerLock+", $1)", id)
	return err
}

// SetState changes who may write. Batches that began earlier end first.
func SetState(ctx context.Context, tx pgx.Tx, id int32, state State) error {
	if err := Hold(ctx, tx, id); err != nil {
		return err
	}
	if state == Running {
		if err := IndexInbox(ctx, tx, id); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, `UPDATE viewfold.consumers SET state = $2 WHERE id = $1`, id, state)
	return err
}

// Drop removes a consumer with its offsets, inbox and dead letters.
func Drop(ctx context.Context, tx pgx.Tx, id int32) error {
	if err := Hold(ctx, tx, id); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s, %s; DELETE FROM viewfold.consumers WHERE id = %d", catalog.Inbox(id), staged(id), id))
	return err
}

// Inherit gives a new consumer the offsets, inbox and dead letters of another. The caller copies
// the data that goes with them in the same snapshot.
func Inherit(ctx context.Context, tx pgx.Tx, id, from int32) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`
		INSERT INTO %[3]s SELECT * FROM %[4]s;
		INSERT INTO viewfold.offsets (consumer, topic, partition, topic_id, next_offset, leader_epoch, record_time)
		SELECT %[1]d, topic, partition, topic_id, next_offset, leader_epoch, record_time FROM viewfold.offsets WHERE consumer = %[2]d;
		INSERT INTO viewfold.dead_letters (consumer, %[5]s, parked_at)
		SELECT %[1]d, %[5]s, parked_at FROM viewfold.dead_letters WHERE consumer = %[2]d`,
		id, from, catalog.Inbox(id), catalog.Inbox(from), letterColumns))
	return err
}

// Rewind forgets all that a consumer has read. The caller empties its tables in the same transaction.
func Rewind(ctx context.Context, tx pgx.Tx, id int32) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`TRUNCATE %[2]s; DROP TABLE IF EXISTS %[3]s; DELETE FROM viewfold.offsets WHERE consumer = %[1]d;
		DELETE FROM viewfold.dead_letters WHERE consumer = %[1]d`, id, catalog.Inbox(id), staged(id)))
	return err
}

// Lease is the right to build a consumer's data. It lapses a few seconds after its holder dies.
type Lease struct {
	consumer *Consumer
	token    *uuid.UUID
	// loaded holds the staged ids, if a load has just left them in memory.
	loaded *atomic.Pointer[idSet]
}

// WithLease calls fn if no other process holds the lease, and reports whether it did. The context
// of fn ends if the lease is lost.
func (c *Consumer) WithLease(ctx context.Context, fn func(context.Context, Lease) error) (bool, error) {
	token := uuid.New()
	set := func(ctx context.Context, condition string, lasts time.Duration) (bool, error) {
		tag, err := c.DB.Exec(ctx, `UPDATE viewfold.consumers SET lease = $2, lease_until = now() + $3::interval WHERE id = $1 AND `+condition,
			c.ID, token, lasts)
		return tag.RowsAffected() == 1, err
	}
	if taken, err := set(ctx, "(lease_until > now()) IS NOT TRUE", leaseTime); !taken {
		return false, err
	}
	held, lose := context.WithCancelCause(ctx)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		for retry.Sleep(held, leaseTime/5) {
			if still, err := set(held, "lease = $2", leaseTime); !still && err == nil {
				lose(ErrFenced)
			}
		}
	}()
	err := fn(held, Lease{c, &token, new(atomic.Pointer[idSet])})
	if err != nil && held.Err() != nil {
		err = context.Cause(held)
	}
	lose(nil)
	<-renewed
	brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = set(brief, "lease = $2", 0) // otherwise it lapses by itself
	return true, err
}

// Transact runs fn in a transaction that may write for a Loading consumer, or returns ErrFenced.
func (l Lease) Transact(ctx context.Context, snapshot bool, fn func(pgx.Tx) error) error {
	return l.consumer.transact(ctx, l.token, snapshot, fn)
}

// transact is the transaction in which anything is written for a consumer: under the given
// lease while it is Loading, or with none while it is Running.
//
// A change of lease does not wait for the old holder's transaction, so a new holder first calls
// Hold, through Lease.Settle.
func (c *Consumer) transact(ctx context.Context, lease *uuid.UUID, snapshot bool, fn func(pgx.Tx) error) error {
	t := c.sharing()
	t.Snapshot = snapshot
	return t.Run(ctx, c.DB, func(tx pgx.Tx) error {
		var allowed bool
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM viewfold.consumers WHERE id = $1
			AND CASE WHEN $2::uuid IS NULL THEN state = 'running' ELSE state = 'loading' AND lease = $2 END)`, c.ID, lease).Scan(&allowed)
		if err != nil {
			return err
		}
		if !allowed {
			return ErrFenced
		}
		return fn(tx)
	})
}

// sharing describes a transaction during which the consumer's state stays as it is.
func (c *Consumer) sharing() postgres.Tx {
	return postgres.Tx{Scope: c.Name, Setup: fmt.Sprintf("SELECT pg_advisory_xact_lock_shared(%s, %d)", consumerLock, c.ID)}
}

// briefly is transact for a live batch of few events. It leaves the check of the state to sieve.read.
func (c *Consumer) briefly(ctx context.Context, fn func(pgx.Tx) error) error {
	t := c.sharing()
	t.Brief = append([]string{catalog.Inbox(c.ID)}, c.Tables...)
	return t.Run(ctx, c.DB, fn)
}

// Settle waits until no transaction of an earlier holder of the lease is open.
func (l Lease) Settle(ctx context.Context) error {
	c := l.consumer
	return postgres.Tx{Scope: c.Name}.Run(ctx, c.DB, func(tx pgx.Tx) error { return Hold(ctx, tx, c.ID) })
}
