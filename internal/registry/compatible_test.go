package registry_test

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/viewfold/viewfold/internal/registry"
)

func TestCompatibleGivesTheRegistrysVerdict(t *testing.T) {
	fake := srfake.New()
	defer fake.Close()
	references := []sr.SchemaReference{{Name: "Tag", Subject: "tag", Version: 1}}
	fake.SeedSchema("tag", 1, 1, sr.Schema{Schema: `{"type": "record", "name": "Tag", "fields": []}`})
	fake.SeedSchema("books-value", 1, 2, sr.Schema{Schema: `["Tag"]`, References: references})
	r, err := registry.New(registry.Config{URL: fake.URL()})
	require.NoError(t, err)

	_, err = r.Compatible(t.Context(), "new-value", `"int"`)
	require.ErrorIs(t, err, registry.ErrNotFound)
	verdict, err := r.Compatible(t.Context(), "books-value", `["Tag", "int"]`)
	require.NoError(t, err)
	assert.Equal(t, registry.Verdict{Level: "BACKWARD", Compatible: true}, verdict)

	require.NoError(t, fake.SetCompat("books-value", sr.CompatFullTransitive))
	fake.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if request.URL.String() != "/compatibility/subjects/books-value/versions?verbose=true" {
			return false
		}
		var proposed sr.Schema
		assert.NoError(t, json.NewDecoder(request.Body).Decode(&proposed))
		assert.Equal(t, references, proposed.References)
		_, _ = io.WriteString(w, `{"is_compatible": false, "messages": ["a branch is new"]}`)
		return true
	})
	verdict, err = r.Compatible(t.Context(), "books-value", `["Tag", "int"]`)
	require.NoError(t, err)
	assert.Equal(t, registry.Verdict{Level: "FULL_TRANSITIVE", Messages: []string{"a branch is new"}}, verdict)
}
