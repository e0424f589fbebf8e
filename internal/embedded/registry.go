package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// Registry is an in-process server with the API of Confluent's schema registry. It checks no
// compatibility.
type Registry struct {
	// URL is its address.
	URL string

	fake   *srfake.Registry
	server *httptest.Server
	file   string
	saving sync.Mutex
}

// StartRegistry starts a registry. A dir that is not empty keeps its schemas between runs.
func StartRegistry(dir string) (*Registry, error) {
	r := &Registry{fake: srfake.NewRegistry()}
	if dir != "" {
		r.file = filepath.Join(dir, "schemas.json")
		if err := errors.Join(os.MkdirAll(dir, 0o700), r.restore()); err != nil {
			return nil, fmt.Errorf("read the embedded registry's schemas from %s: %w", r.file, err)
		}
	}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	r.URL = r.server.URL
	return r, nil
}

// Close stops the registry.
func (r *Registry) Close() { r.server.Close() }

// serve saves a change before it answers, so that no record can carry an id that a kill would lose.
func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	if r.file == "" || request.Method == http.MethodGet {
		r.fake.Handler().ServeHTTP(w, request)
		return
	}
	answer := r.ask(request)
	if err := r.save(request.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // The client has gone.
}

func (r *Registry) ask(request *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	r.fake.Handler().ServeHTTP(answer, request)
	return answer
}

func (r *Registry) save(ctx context.Context) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	all := r.ask(httptest.NewRequestWithContext(ctx, http.MethodGet, "/schemas?deleted=true", nil))
	if err := os.WriteFile(r.file+".new", all.Body.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(r.file+".new", r.file)
}

func (r *Registry) restore() error {
	saved, err := os.ReadFile(r.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var schemas []sr.SubjectSchema
	if err := json.Unmarshal(saved, &schemas); err != nil {
		return err
	}
	// A schema refers only to earlier ones.
	slices.SortFunc(schemas, func(a, b sr.SubjectSchema) int { return a.ID - b.ID })
	for _, s := range schemas {
		r.fake.SeedSchema(s.Subject, s.Version, s.ID, s.Schema)
	}
	return nil
}
