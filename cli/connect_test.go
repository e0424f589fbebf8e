package cli_test

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestCredentialsAndAuthoritiesReachTheServers(t *testing.T) {
	t.Parallel()
	behind, err := url.Parse(testenv.Registry(t))
	require.NoError(t, err)
	registry := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
	}))
	defer registry.Close()
	cluster := testenv.FakeKafka(t, kfake.TLS(registry.TLS.Clone()), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "ada", "sesame"))
	authority := tempFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: registry.Certificate().Raw})))
	p := program{
		"DATABASE_URL=" + testenv.DatabaseURL(t),
		"KAFKA_BROKERS=" + cluster.ListenAddrs()[0], "VIEWFOLD_KAFKA_CA=" + authority,
		"VIEWFOLD_KAFKA_SASL=SCRAM-SHA-512", "VIEWFOLD_KAFKA_USERNAME=ada", "VIEWFOLD_KAFKA_PASSWORD=sesame",
		"SCHEMA_REGISTRY_URL=" + registry.URL, "VIEWFOLD_REGISTRY_CA=" + authority, "VIEWFOLD_REGISTRY_TOKEN=sesame",
	}
	p.succeeds(t, `{"isbn": "a"}`, "produce", "books", "--partitions", "1", "--schema", tempFile(t, "book.avsc", bookSchema))
	definition := tempFile(t, "library.yaml", library)
	p.succeeds(t, "", "run", "--views", definition, "--until-caught-up")

	for want, args := range map[string][]string{
		"password was refused":     {"run", "--views", definition, "--kafka-password", "hunter2"},
		"401":                      {"produce", "books", "--registry-token", "hunter2"},
		"holds no PEM certificate": {"produce", "books", "--kafka-ca", definition},
	} {
		message := p.fails(t, "", args...)
		assert.Contains(t, message, want)
		assert.NotContains(t, message, "hunter2")
	}
}
