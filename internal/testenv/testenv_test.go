package testenv_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestDatabasesAreMigratedAndApart(t *testing.T) {
	t.Parallel()
	for range 2 {
		_, err := testenv.Database(t).Exec(t.Context(), "CREATE TABLE mine AS TABLE viewfold.offsets")
		require.NoError(t, err)
	}
}

func TestReplicaFollowsItsPrimary(t *testing.T) {
	t.Parallel()
	primaryURL, replicaURL := testenv.Replica(t)
	_, err := testenv.Open(t, primaryURL).Exec(t.Context(), "CREATE TABLE written AS SELECT 1")
	require.NoError(t, err)
	replica := testenv.Open(t, replicaURL)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var standby bool
		require.NoError(c, replica.QueryRow(t.Context(), "SELECT pg_is_in_recovery() FROM written").Scan(&standby))
		assert.True(c, standby)
	}, time.Minute, 10*time.Millisecond)
}

func TestTopicsOfOnePrefixDiffer(t *testing.T) {
	t.Parallel()
	brokers := testenv.Brokers(t)
	assert.NotEqual(t, testenv.Topic(t, brokers, "a", 3), testenv.Topic(t, brokers, "a", 1, "cleanup.policy=compact"))
}
