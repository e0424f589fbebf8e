package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/viewfold/viewfold/internal/avro"
)

// asOnRegistering asks for the check against whichever versions the subject's level names.
const asOnRegistering = -2

// Verdict is the registry's own answer on a proposed version.
type Verdict struct {
	// Level is the subject's, or else the registry's: BACKWARD, FULL_TRANSITIVE and so on.
	Level      string   `json:"level"`
	Compatible bool     `json:"compatible"`
	Messages   []string `json:"messages,omitempty"`
}

// Compatible asks whether the registry would take a schema as the subject's next version. A text
// that cannot stand alone gets the references of the latest version. A new subject is ErrNotFound,
// and a Client of the user's own is errors.ErrUnsupported.
func (r *Registry) Compatible(ctx context.Context, subject, text string) (Verdict, error) {
	rest, ok := r.client.(restClient)
	if !ok {
		return Verdict{}, fmt.Errorf("a custom registry client cannot check compatibility: %w", errors.ErrUnsupported)
	}
	verdict, err := rest.compatible(ctx, subject, sr.Schema{Schema: strings.TrimPrefix(text, "\uFEFF")})
	if err != nil {
		return Verdict{}, fmt.Errorf("subject %q: %w", subject, outage(classify(err)))
	}
	return verdict, nil
}

func (c restClient) compatible(ctx context.Context, subject string, proposed sr.Schema) (Verdict, error) {
	latest, err := c.api.SchemaByVersion(ctx, subject, Latest)
	if err != nil {
		return Verdict{}, err
	}
	if _, err := avro.Parse(proposed.Schema); err != nil {
		proposed.References = latest.References
	}
	config := c.api.Compatibility(sr.WithParams(ctx, sr.DefaultToGlobal), subject)[0]
	if config.Err != nil {
		return Verdict{}, config.Err
	}
	level := config.Level.String()
	verdict, err := c.judge(ctx, subject, level, proposed, asOnRegistering)
	if !lacksRoute(err) {
		return verdict, err
	}
	versions := []int{latest.Version}
	if strings.HasSuffix(level, "_TRANSITIVE") {
		if versions, err = c.api.SubjectVersions(ctx, subject); err != nil {
			return Verdict{}, err
		}
	}
	return c.judge(ctx, subject, level, proposed, versions...)
}

// lacksRoute reports whether the registry, like Apicurio 2, compares only with one version at a time.
func lacksRoute(err error) bool {
	response, ok := errors.AsType[*sr.ResponseError](err)
	return ok && (response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusMethodNotAllowed)
}

func (c restClient) judge(ctx context.Context, subject, level string, proposed sr.Schema, versions ...int) (Verdict, error) {
	verdict := Verdict{Level: level, Compatible: true}
	for _, version := range versions {
		result, err := c.api.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), subject, version, proposed)
		if err != nil {
			return Verdict{}, err
		}
		verdict.Compatible, verdict.Messages = verdict.Compatible && result.Is, append(verdict.Messages, result.Messages...)
	}
	return verdict, nil
}
