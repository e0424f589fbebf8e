package schema_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// seven is a value of the schema that seeded registries have.
var seven = []byte{0, 0, 0, 0, 1, 14}

func seeded() *srfake.Registry {
	fake := srfake.NewRegistry()
	fake.SeedSchema("numbers-value", 1, 1, sr.Schema{Schema: `"long"`})
	return fake
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func open(t testing.TB, config schema.Config) *schema.Registry {
	t.Helper()
	r, err := schema.NewRegistry(config)
	require.NoError(t, err)
	return r
}

func readSeven(t *testing.T, config schema.Config) error {
	t.Helper()
	text, err := open(t, config).JSON(t.Context(), seven)
	if err == nil {
		assert.Equal(t, "7", string(text))
	}
	return err
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	fake := seeded()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "ann:right" && r.Header.Get("Authorization") != "Bearer right" {
			http.Error(w, "refused: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		fake.Handler().ServeHTTP(w, r)
	})
	ways := func(secret string) []schema.Config {
		return []schema.Config{
			{URL: url, Username: "ann", Password: secret}, {URL: url, Token: secret},
			{URL: strings.Replace(url, "://", "://ann:"+secret+"@", 1)},
		}
	}
	for _, config := range ways("right") {
		assert.NoError(t, readSeven(t, config))
	}
	for _, config := range ways("hunter2") {
		err := readSeven(t, config)
		require.ErrorIs(t, err, schema.ErrUnavailable)
		assert.ErrorContains(t, err, "check the registry's credentials")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTLSVerifiesBothSides(t *testing.T) {
	server := httptest.NewUnstartedServer(seeded().Handler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	roots, own := x509.NewCertPool(), server.TLS.Certificates
	roots.AddCert(server.Certificate())

	assert.NoError(t, readSeven(t, schema.Config{URL: server.URL, TLS: &tls.Config{RootCAs: roots, Certificates: own}}))
	assert.ErrorIs(t, readSeven(t, schema.Config{URL: server.URL, TLS: &tls.Config{RootCAs: roots}}), schema.ErrUnavailable)
	for _, untrusting := range []*tls.Config{nil, {Certificates: own}} {
		err := readSeven(t, schema.Config{URL: server.URL, TLS: untrusting})
		assert.ErrorIs(t, err, schema.ErrUnavailable)
		assert.ErrorContains(t, err, "unknown authority")
	}
}

func TestBadConfigIsRefusedWithoutItsSecrets(t *testing.T) {
	for _, c := range []struct {
		config schema.Config
		want   string
	}{
		{schema.Config{}, "must look like"},
		{schema.Config{URL: "ftp://ann:hunter2@localhost"}, "must look like"},
		{schema.Config{URL: "http://ann:hunter2%zz@localhost"}, "must look like"},
		{schema.Config{URL: "localhost:8081", TLS: &tls.Config{}}, "https://"},
		{schema.Config{URL: "localhost:8081", Username: "ann", Token: "hunter2"}, "not both"},
	} {
		_, err := schema.NewRegistry(c.config)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestNextAddressIsTriedWhenOneDropsTheConnection(t *testing.T) {
	broken := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	working := serve(t, seeded().Handler().ServeHTTP)
	assert.ErrorIs(t, readSeven(t, schema.Config{URL: broken}), schema.ErrUnavailable)
	assert.NoError(t, readSeven(t, schema.Config{URL: broken + ", " + strings.TrimPrefix(working, "http://")}))
}

func TestOnlyTheRegistrysOwnWordMakesASchemaUnknown(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   error
	}{
		{404, `{"error_code": 40403, "message": "Schema 1 not found"}`, schema.ErrNotFound},
		{404, `<h1>Not Found</h1>`, schema.ErrUnavailable},
		{404, `{"error_code": 404, "message": "HTTP 404 Not Found"}`, schema.ErrUnavailable},
		{200, `<h1>Sign in</h1>`, schema.ErrUnavailable},
		{200, `{}`, schema.ErrUnavailable},
		{500, `{"error_code": 50001}`, schema.ErrUnavailable},
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		assert.ErrorIs(t, readSeven(t, schema.Config{URL: url}), c.want, c.body)
	}
}

func TestSchemaIsCachedAndSharedByGoroutines(t *testing.T) {
	var down atomic.Bool
	fake := seeded()
	r := open(t, schema.Config{URL: serve(t, func(w http.ResponseWriter, request *http.Request) {
		assert.False(t, down.Load(), "asked again for %s", request.URL)
		fake.Handler().ServeHTTP(w, request)
	})})
	for range 2 {
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				var n int
				assert.NoError(t, r.Decode(t.Context(), seven, &n))
				assert.Equal(t, 7, n)
			})
		}
		group.Wait()
		down.Store(true)
	}
}

func TestStoredSchemaOutlivesAHardDeleteInItsOwnContext(t *testing.T) {
	fake, db := seeded(), testenv.Database(t)
	url := serve(t, fake.Handler().ServeHTTP)
	require.NoError(t, readSeven(t, schema.Config{URL: url, DB: db}))
	fake.Reset()
	assert.NoError(t, readSeven(t, schema.Config{URL: url, DB: db}))
	assert.ErrorIs(t, readSeven(t, schema.Config{URL: url}), schema.ErrNotFound)
	assert.ErrorIs(t, readSeven(t, schema.Config{URL: url + "/contexts/.staging", DB: db}), schema.ErrNotFound)
}

func TestRegisterAndLatest(t *testing.T) {
	r := open(t, schema.Config{URL: testenv.Registry(t)})
	first, err := r.Register(t.Context(), "a/b", "\uFEFF\"int\"\r\n")
	require.NoError(t, err)
	second, err := r.Register(t.Context(), "a/b", `"long"`)
	require.NoError(t, err)
	latest, err := r.Latest(t.Context(), "a/b")
	require.NoError(t, err)
	assert.NotEqual(t, first.ID(), second.ID())
	assert.Equal(t, second.ID(), latest.ID())

	_, err = r.Latest(t.Context(), "none")
	assert.ErrorIs(t, err, schema.ErrNotFound)
	_, err = r.Register(t.Context(), "a/b", `"lonng"`)
	assert.ErrorContains(t, err, "not a valid Avro schema")

	strict := open(t, schema.Config{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error_code": 409, "message": "incompatible"}`, http.StatusConflict)
	})})
	_, err = strict.Register(t.Context(), "a", `"long"`)
	assert.ErrorIs(t, err, schema.ErrRefused)
}

func TestAnAnswerThatIsTooLongIsAnOutage(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"schema": "\"long\""`+strings.Repeat(" ", 64<<20)+"}")
	})
	err := readSeven(t, schema.Config{URL: url})
	require.ErrorIs(t, err, schema.ErrUnavailable)
	require.ErrorContains(t, err, "longer than 64 MiB")
}
