package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// Errors that decide what happens next.
var (
	ErrUnavailable = errors.New("schemas are unavailable")
	ErrNotFound    = errors.New("not found in the schema registry")
	ErrRefused     = errors.New("the schema registry refused the schema")
)

// Latest stands for a subject's highest version.
const Latest = -1

// Entry is a schema as a registry holds it.
type Entry struct {
	// ID is needed only from ByVersion.
	ID   int
	Text string
	// Format is AVRO, PROTOBUF or JSON. Empty means AVRO.
	Format     string
	References []Version
}

// Version is one version of a subject.
type Version struct {
	Subject string
	Number  int
}

// Client is what Viewfold asks of a schema registry. It need not cache or retry. An error that wraps
// neither ErrNotFound nor ErrRefused is taken for an outage.
type Client interface {
	ByID(ctx context.Context, id int) (Entry, error)
	// ByVersion takes -1 for the latest version.
	ByVersion(ctx context.Context, v Version) (Entry, error)
	// IDOf returns the id of the schema with a GUID.
	IDOf(ctx context.Context, guid string) (int, error)
	// Uses lists the subjects that have the id as a version.
	Uses(ctx context.Context, id int) ([]Version, error)
	Subjects(ctx context.Context) ([]string, error)
	Versions(ctx context.Context, subject string) ([]int, error)
	Register(ctx context.Context, subject, text string) (id int, err error)
}

// restClient is the Client for Confluent's REST API.
type restClient struct {
	api *sr.Client
	// context is the registry context that the URL names.
	context string
}

func entryOf(id int, s sr.Schema, err error) (Entry, error) {
	if err == nil && s.Schema == "" { // an event must not be blamed, nor a stored schema replaced
		err = errors.New("the answer holds no schema; check that the URL is that of a schema registry")
	}
	entry := Entry{ID: id, Text: s.Schema, Format: s.Type.String()}
	for _, ref := range s.References {
		entry.References = append(entry.References, Version{ref.Subject, ref.Version})
	}
	return entry, classify(err)
}

func (c restClient) ByID(ctx context.Context, id int) (Entry, error) {
	if id < 0 {
		return Entry{}, ErrNotFound
	}
	s, err := c.api.SchemaByID(ctx, id)
	return entryOf(id, s, err)
}

func (c restClient) ByVersion(ctx context.Context, v Version) (Entry, error) {
	if v.Number != Latest {
		ctx = sr.WithParams(ctx, sr.ShowDeleted) // a reference outlives a soft delete
	}
	s, err := c.api.SchemaByVersion(ctx, v.Subject, v.Number)
	return entryOf(s.ID, s.Schema, err)
}

func (c restClient) IDOf(ctx context.Context, guid string) (int, error) {
	ids, err := c.api.SchemaIDsByGUID(ctx, guid)
	if err != nil {
		return 0, classify(err)
	}
	for _, id := range ids {
		if strings.Trim(id.Context, ":.") == c.context {
			return id.ID, nil
		}
	}
	return 0, fmt.Errorf("%w in this context; end the registry's URL with /contexts/NAME", ErrNotFound)
}

func (c restClient) Uses(ctx context.Context, id int) ([]Version, error) {
	uses, err := c.api.SchemaVersionsByID(sr.WithParams(ctx, sr.ShowDeleted), id)
	versions := make([]Version, len(uses))
	for i, use := range uses {
		versions[i] = Version{use.Subject, use.Version}
	}
	return versions, classify(err)
}

func (c restClient) Subjects(ctx context.Context) ([]string, error) {
	subjects, err := c.api.Subjects(ctx)
	return subjects, classify(err)
}

func (c restClient) Versions(ctx context.Context, subject string) ([]int, error) {
	versions, err := c.api.SubjectVersions(ctx, subject)
	return versions, classify(err)
}

func (c restClient) Register(ctx context.Context, subject, text string) (int, error) {
	id, err := c.api.RegisterSchema(sr.WithParams(ctx, sr.Verbose), subject, sr.Schema{Schema: text}, -1, -1)
	return id, classify(err)
}

// classify believes a 404 only with one of the registry's own codes: a wrong URL or a proxy gives
// a bare one, and that must not be blamed on an event.
func classify(err error) error {
	response, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return err
	}
	switch status := response.StatusCode; {
	case status == http.StatusNotFound && response.ErrorCode/100 == http.StatusNotFound:
		return fmt.Errorf("%w (%.200s)", ErrNotFound, response.Message)
	case response.Method == http.MethodPost && (status == http.StatusConflict || status == http.StatusUnprocessableEntity):
		return fmt.Errorf("%w: %s", ErrRefused, response.Error())
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%s answered %d %s; check the registry's credentials", response.URL, status, http.StatusText(status))
	default:
		return fmt.Errorf("%s answered %d %s: %.200q", response.URL, status, http.StatusText(status), response.Error())
	}
}

// outage marks an error of the client or of the database as one to wait out.
func outage(err error) error {
	if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrRefused) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
