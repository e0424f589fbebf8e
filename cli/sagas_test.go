package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestSagasListsWhichRunsAreStuckAndWhere(t *testing.T) {
	t.Parallel()
	url := testenv.DatabaseURL(t)
	p := program{"DATABASE_URL=" + url}
	assert.JSONEq(t, "[]", p.succeeds(t, "", "sagas", "--json"))
	_, err := testenv.Open(t, url).Exec(t.Context(), `INSERT INTO viewfold.sagas (saga, id, status, step, state, cause, error) VALUES
		('trip', '1', 'running', 'flight', '{}', NULL, NULL), ('trip', '2', 'completed', 'car', '{}', NULL, NULL),
		('trip', '3', 'compensating', 'hotel', '{}', 'car: Refused', 'its undo failed')`)
	require.NoError(t, err)
	assert.Regexp(t, `\ntrip +"3" +compensating +hotel +\w+ +car: Refused +its undo failed\ntrip +"1" +running +flight +\w+ *\n$`, p.succeeds(t, "", "sagas"))
	assert.NotContains(t, p.succeeds(t, "", "sagas", "--stuck"), "flight")

	assert.Contains(t, p.fails(t, "", "sagas", "abort", "trip", "2"), `no run "2" that is running`)
	assert.Contains(t, p.fails(t, "", "sagas", "retry", "trip"), "SAGA ID")
	program{}.succeeds(t, "", "sagas", "retry", "--database-url", url, "trip", "3")
	assert.Equal(t, "No run matches.\n", p.succeeds(t, "", "sagas", "--stuck"))
}
