//go:build interop

package outbox_test

import (
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/relay"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/outbox"
)

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}

func TestConfluentsPythonDeserializerReadsOurEvents(t *testing.T) {
	venv := filepath.Join("..", ".cache", "outbox-python")
	python := filepath.Join(venv, "bin", "python")
	output(t, "python3", "-m", "venv", venv)
	output(t, python, "-m", "pip", "install", "--quiet", "--requirement", "testdata/requirements.txt")

	ctx, db, brokers, url := t.Context(), testenv.Database(t), testenv.Brokers(t), testenv.Registry(t)
	config := books
	config.Topic = testenv.Topic(t, brokers, "books", 3)
	shelved, err := outbox.Register[BookShelved](ctx, registryAt(t, url), config)
	require.NoError(t, err)
	var id uuid.UUID
	require.NoError(t, pgx.BeginFunc(ctx, db, func(tx pgx.Tx) (err error) {
		id, err = shelved.Write(ctx, tx, "7", emma)
		return err
	}))
	client, err := kafka.New(kafka.Config{Brokers: brokers})
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, (&relay.Relay{DB: db, Kafka: client, Log: slog.Default()}).Drain(ctx))

	assert.JSONEq(t, `{"key": "7", "headers": {"id": "`+id.String()+`", "type": "BookShelved"},
		"value": {"title": "Émma", "price": "-1.50", "at": "2026-01-02 03:04:05.000006+00:00", "note": null}}`,
		output(t, python, "testdata/read_events.py", strings.Join(brokers, ","), url, config.Topic))
}
