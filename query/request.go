package query

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/viewfold/viewfold/query/internal/engine"
	"github.com/viewfold/viewfold/query/internal/fault"
)

const afterHeader = "Viewfold-After"

// parameters are a request as clients write it.
type parameters struct {
	Query         *string        `json:"query"`
	OperationName string         `json:"operationName"`
	Variables     map[string]any `json:"variables"`
	Extensions    map[string]any `json:"extensions"`
}

func (p *parameters) request() (*engine.Request, error) {
	switch {
	case p.Query == nil && p.Extensions["persistedQuery"] != nil:
		// Apollo's clients know these words, and then send the text.
		return nil, fault.New(fault.BadRequest, "PersistedQueryNotSupported").WithStatus(http.StatusOK)
	case p.Query == nil:
		return nil, fault.New(fault.BadRequest, `the request has no query; POST {"query": "{ ... }"}`)
	}
	return &engine.Request{Query: *p.Query, Operation: p.OperationName, Variables: p.Variables}, nil
}

func readRequest(w http.ResponseWriter, r *http.Request, limit int) (*engine.Request, error) {
	var p parameters
	var err error
	switch {
	case r.ContentLength > int64(limit), len(r.URL.RawQuery) > limit:
		err = tooLarge(limit)
	case r.Method == http.MethodGet:
		err = p.fromURL(r.URL.RawQuery)
	case r.Method != http.MethodPost:
		err = fault.New(fault.BadRequest, "use GET or POST").WithStatus(http.StatusMethodNotAllowed)
	case !isJSON(r.Header.Get("Content-Type")):
		err = fault.New(fault.BadRequest, `send JSON in UTF-8, with the header "Content-Type: application/json"`).WithStatus(http.StatusUnsupportedMediaType)
	default:
		err = p.fromBody(http.MaxBytesReader(w, r.Body, int64(limit)), limit)
	}
	if err != nil {
		return nil, err
	}
	return p.request()
}

func tooLarge(limit int) error {
	return fault.New(fault.Limit, "the request is larger than %d bytes", limit).WithStatus(http.StatusRequestEntityTooLarge)
}

func isJSON(contentType string) bool {
	if contentType == plainJSON {
		return true
	}
	mediaType, params, err := mime.ParseMediaType(contentType)
	charset := strings.ToLower(params["charset"])
	return err == nil && mediaType == plainJSON && (charset == "" || charset == "utf-8" || charset == "utf8")
}

func (p *parameters) fromBody(body io.Reader, limit int) error {
	text, err := io.ReadAll(body)
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		return tooLarge(limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.BadRequest, "the body took too long to arrive").WithStatus(http.StatusRequestTimeout)
	case err != nil:
		return fault.New(fault.BadRequest, "the body was cut short")
	}
	return decode("the body", bytes.TrimPrefix(text, []byte("\uFEFF")), p)
}

func (p *parameters) fromURL(rawQuery string) error {
	values, err := url.ParseQuery(rawQuery)
	if err != nil {
		return fault.New(fault.BadRequest, "the query string is not URL-encoded: %v", err)
	}
	if query := values["query"]; query != nil {
		p.Query = &query[0]
	}
	p.OperationName = values.Get("operationName")
	for name, into := range map[string]*map[string]any{"variables": &p.Variables, "extensions": &p.Extensions} {
		if text := values.Get(name); text != "" && err == nil {
			err = decode(name, []byte(text), into)
		}
	}
	return err
}

// decode reads one JSON object, and keeps every digit of its numbers.
func decode(what string, text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(into)
	wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isWrongType && wrongType.Field == "":
		return fault.New(fault.BadRequest, "%s must be one JSON object, and is a JSON %s", what, wrongType.Value)
	case isWrongType:
		return fault.New(fault.BadRequest, "%s cannot be a JSON %s", wrongType.Field, wrongType.Value)
	case err != nil:
		return fault.New(fault.BadRequest, "%s is not JSON: %v", what, err)
	case len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0:
		return fault.New(fault.BadRequest, "%s goes on after its JSON object", what)
	}
	return nil
}
