// Package registry finds the schema that a record was written with, and its other versions.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/viewfold/viewfold/internal/avro"
)

const maxReferences = 1000

// Config is schema.Config, which documents it.
type Config struct {
	URL, Username, Password, Token string
	TLS                            *tls.Config
	DB                             *pgxpool.Pool
	Client                         Client
}

// Registry caches what never changes: the schema of an id. It is safe for concurrent use.
type Registry struct {
	client  Client
	store   store
	schemas sync.Map // Ref to *Schema
}

// Schema is a parsed schema with all that it refers to.
type Schema struct {
	// ID is 0 for a schema that is not registered, or that came by a GUID which the registry forgot.
	ID   int
	Type *avro.Type

	registry *Registry
	texts    []string
	decoders sync.Map // decoderKey to avro.Decoder
}

// New checks the configuration. It sends no request.
func New(c Config) (*Registry, error) {
	r := &Registry{client: c.Client, store: store{db: c.DB}}
	if c.Client != nil {
		return r, nil
	}
	var urls []string
	for address := range strings.SplitSeq(c.URL, ",") {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
			address = "http://" + address
		}
		parsed, err := url.Parse(address) // its error would repeat a password
		if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, errors.New("the schema registry's URL must look like https://host:8081")
		}
		if c.TLS != nil && parsed.Scheme != "https" {
			return nil, errors.New("the schema registry has TLS settings, so its URL must start with https://")
		}
		_, name, _ := strings.Cut(parsed.Path, "/contexts/")
		r.store.context = strings.Trim(name, ":./")
		urls = append(urls, parsed.String())
	}
	options := []sr.ClientOpt{sr.URLs(urls...), sr.UserAgent("viewfold"), sr.HTTPClient(httpClient(c.TLS))}
	switch basic := c.Username != "" || c.Password != ""; {
	case basic && c.Token != "":
		return nil, errors.New("give the schema registry a user name and password, or a token, but not both")
	case basic:
		options = append(options, sr.BasicAuth(c.Username, c.Password))
	case c.Token != "":
		options = append(options, sr.BearerToken(c.Token))
	}
	api, err := sr.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	r.client = restClient{api, r.store.context}
	return r, nil
}

// Schema returns the schema that a record refers to, and keeps its text in the database. The copy
// there is used only once the registry says that it has no such schema.
func (r *Registry) Schema(ctx context.Context, ref Ref) (*Schema, error) {
	if known, ok := r.schemas.Load(ref); ok {
		return known.(*Schema), nil
	}
	id, texts, err := r.fetch(ctx, ref)
	if errors.Is(err, ErrNotFound) {
		var storeErr error
		if texts, storeErr = r.store.texts(ctx, ref); texts != nil || storeErr != nil {
			err = storeErr
		}
	} else if err == nil {
		err = r.store.keep(ctx, ref, texts)
	}
	if ref == (Ref{}) && errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("%w; an id of 8 bytes, as some serializers write, reads as 0, and only Confluent's 4 bytes are supported", err)
	}
	if err != nil {
		return nil, fmt.Errorf("schema %s: %w", ref, err)
	}
	s, err := r.parse(id, texts)
	if err != nil {
		return nil, fmt.Errorf("schema %s: %w", ref, err)
	}
	known, _ := r.schemas.LoadOrStore(ref, s)
	return known.(*Schema), nil
}

func (r *Registry) fetch(ctx context.Context, ref Ref) (id int, texts []string, err error) {
	if id = int(ref.ID); ref.byGUID() {
		if id, err = r.client.IDOf(ctx, ref.String()); err != nil {
			return 0, nil, outage(err)
		}
	}
	entry, err := r.client.ByID(ctx, id)
	if err != nil {
		return id, nil, outage(err)
	}
	texts, err = r.gather(ctx, entry, map[Version]bool{})
	return id, texts, err
}

// gather returns the texts that an entry refers to, each once and at its pinned version, and then
// the entry's own.
func (r *Registry) gather(ctx context.Context, entry Entry, seen map[Version]bool) (texts []string, err error) {
	if entry.Format != "" && entry.Format != "AVRO" {
		return nil, fmt.Errorf("its format is %s, and Viewfold reads only Avro", entry.Format)
	}
	for _, ref := range entry.References {
		if seen[ref] {
			continue
		}
		if seen[ref] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it refers to more than %d schemas", maxReferences)
		}
		referred, err := r.client.ByVersion(ctx, ref)
		if err != nil {
			return nil, fmt.Errorf("its reference to version %d of %q: %w", ref.Number, ref.Subject, outage(err))
		}
		more, err := r.gather(ctx, referred, seen)
		if err != nil {
			return nil, err
		}
		texts = append(texts, more...)
	}
	return append(texts, entry.Text), nil
}

func (r *Registry) parse(id int, texts []string) (*Schema, error) {
	t, err := avro.Parse(texts...)
	if err != nil {
		return nil, err
	}
	return &Schema{ID: id, Type: t, registry: r, texts: texts}, nil
}

// Version returns one version of a subject.
func (r *Registry) Version(ctx context.Context, v Version) (*Schema, error) {
	entry, err := r.client.ByVersion(ctx, v)
	if err != nil {
		return nil, fmt.Errorf("subject %q: %w", v.Subject, outage(err))
	}
	texts, err := r.gather(ctx, entry, map[Version]bool{})
	if err != nil {
		return nil, fmt.Errorf("subject %q: %w", v.Subject, err)
	}
	return r.parse(entry.ID, texts)
}

// Register adds a schema to a subject, unless the subject has it already.
func (r *Registry) Register(ctx context.Context, subject, text string) (*Schema, error) {
	text = strings.TrimPrefix(text, "\uFEFF")
	s, err := r.parse(0, []string{text})
	if subject == "" {
		err = errors.New("the subject has no name")
	}
	if err == nil {
		s.ID, err = r.client.Register(ctx, subject, text)
		err = outage(err)
	}
	if err != nil {
		return nil, fmt.Errorf("subject %q: %w", subject, err)
	}
	return s, nil
}
