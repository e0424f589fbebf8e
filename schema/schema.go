// Package schema reads and writes Avro values that carry the id of a schema in a registry.
package schema

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/registry"
)

var (
	// ErrUnavailable marks an outage of the registry, or of the database that keeps its schemas.
	// Refused credentials count as one. The value is not to blame: try again later.
	ErrUnavailable = registry.ErrUnavailable
	// ErrNotFound marks a schema or a subject that the registry does not have.
	ErrNotFound = registry.ErrNotFound
	// ErrRefused marks a schema that the registry finds invalid or incompatible.
	ErrRefused = registry.ErrRefused
)

// Config says how to reach a registry that speaks Confluent's API.
type Config struct {
	// URL may list several addresses of one registry, with commas between them. Username and
	// Password are for basic authentication, and Token is a bearer token.
	URL, Username, Password, Token string
	// TLS is for a private certificate authority, or a client certificate.
	TLS *tls.Config
	// DB, if set, is a migrated database. It keeps the schemas that values were read with, and the
	// defaults chosen for their missing fields, so that a replay gives the same result.
	DB *pgxpool.Pool
	// Client, if set, is used in place of URL, credentials and TLS.
	Client Client
}

type (
	// Client lets another library make the requests to the registry. It need not cache or retry.
	// An error that wraps neither ErrNotFound nor ErrRefused is taken for an outage.
	//
	//	ByID(ctx context.Context, id int) (Entry, error)
	//	ByVersion(ctx context.Context, v Version) (Entry, error) // number -1 is the latest
	//	IDOf(ctx context.Context, guid string) (int, error)
	//	Uses(ctx context.Context, id int) ([]Version, error)
	//	Subjects(ctx context.Context) ([]string, error)
	//	Versions(ctx context.Context, subject string) ([]int, error)
	//	Register(ctx context.Context, subject, text string) (id int, err error)
	Client = registry.Client
	// Entry is a schema as a Client returns it: its ID, Text, Format (empty for Avro) and References.
	Entry = registry.Entry
	// Version is a Subject and the Number of one of its versions.
	Version = registry.Version
)

// Registry fetches schemas and caches them. It is safe for concurrent use.
type Registry registry.Registry

// NewRegistry checks the configuration. It sends no request.
func NewRegistry(config Config) (*Registry, error) {
	r, err := registry.New(registry.Config(config))
	return (*Registry)(r), err
}

// Register adds a schema to a subject, unless it is there already, and returns its Writer. For a
// topic's values the subject is usually the topic's name and "-value".
func (r *Registry) Register(ctx context.Context, subject, text string) (*Writer, error) {
	return newWriter((*registry.Registry)(r).Register(ctx, subject, text))
}

// Latest returns the Writer for a subject's newest version. It asks the registry each time.
func (r *Registry) Latest(ctx context.Context, subject string) (*Writer, error) {
	return newWriter((*registry.Registry)(r).Version(ctx, Version{Subject: subject, Number: registry.Latest}))
}

// Decode sets what v points to from a value. A struct's fields are found by their `avro` tags, or
// by their names without case and underscores. A field that the writer's schema lacks comes from
// an alias or from another version's default. With neither it is an error, unless its tag ends in
// ",optional".
func (r *Registry) Decode(ctx context.Context, value []byte, v any) error {
	s, root, err := r.open(ctx, value)
	if err != nil {
		return err
	}
	return s.Decode(ctx, new(avro.Reader), root, false, v)
}

// Name returns the short name of a value's record. Under a union it is the branch that was written.
func (r *Registry) Name(ctx context.Context, value []byte) (string, error) {
	_, root, err := r.open(ctx, value)
	if err != nil {
		return "", err
	}
	if branch := root.Written(); branch != nil {
		return avro.ShortName(branch.Type.Name), nil
	}
	return "null", nil
}

// JSON returns a value as plain JSON, in the form that Writer.EncodeJSON takes.
func (r *Registry) JSON(ctx context.Context, value []byte) ([]byte, error) {
	_, root, err := r.open(ctx, value)
	if err != nil {
		return nil, err
	}
	return avro.JSON(root)
}

func (r *Registry) open(ctx context.Context, value []byte) (*registry.Schema, *avro.Spot, error) {
	ref, body, err := registry.Unframe(value, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("the value: %w", err)
	}
	s, err := (*registry.Registry)(r).Schema(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	index := avro.NewIndex(s.Type)
	if err := s.Load(index, body); err != nil {
		return nil, nil, fmt.Errorf("the value: %w", err)
	}
	return s, index.Root, nil
}
