package cli_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestAMistakeInTheCommandLineExitsWithTwoAndAHint(t *testing.T) {
	t.Parallel()
	for hint, args := range map[string][]string{
		`did you mean "migrate"?`:              {"migrat"},
		"See `projector migrate --help`":       {"migrate", "--nonsense"},
		"migrate takes no argument":            {"migrate", "now"},
		"set DATABASE_URL or --database-url":   {"migrate"},
		"is not debug, info, warn or error":    {"migrate", "--log-level", "loud"},
		"set KAFKA_BROKERS or --kafka-brokers": {"produce", "books"},
		"--kafka-key go together":              {"produce", "books", "--kafka-brokers", "127.0.0.1:1", "--kafka-cert", "a.pem"},
	} {
		r := program{}.run(t, "", args...)
		assert.Equal(t, 2, r.code, hint)
		assert.Contains(t, r.stderr, hint)
		assert.Empty(t, r.stdout)
	}
}

func TestHelpNamesTheVariablesAndNotTheirValues(t *testing.T) {
	t.Parallel()
	help := program{"VIEWFOLD_KAFKA_PASSWORD=hunter2", "SCHEMA_REGISTRY_URL=http://me:hunter2@localhost"}.succeeds(t, "", "produce", "--help")
	assert.Contains(t, help, "$VIEWFOLD_KAFKA_PASSWORD")
	assert.Contains(t, help, "$SCHEMA_REGISTRY_URL")
	assert.NotContains(t, help, "hunter2")
}

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	assert.Contains(t, program{}.succeeds(t, "", "--version"), "projector version ")
	assert.Contains(t, program{}.succeeds(t, "", "completion", "bash"), "complete ")
	assert.Contains(t, program{}.succeeds(t, "", "--generate-shell-completion"), "migrate")
}

func TestMigrateCreatesTheSchemaAndLogsToStandardError(t *testing.T) {
	t.Parallel()
	url := testenv.EmptyDatabaseURL(t)
	r := program{"DATABASE_URL=" + url, "VIEWFOLD_LOG_JSON=true"}.run(t, "", "migrate")
	require.Zero(t, r.code, r.stderr)
	assert.Empty(t, r.stdout)
	assert.True(t, json.Valid([]byte(r.stderr)), r.stderr)
	_, err := testenv.Open(t, url).Exec(t.Context(), "TABLE viewfold.offsets")
	require.NoError(t, err)
}
