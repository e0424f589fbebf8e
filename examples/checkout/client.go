package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/uuid"
)

// tracked is an order as the view has it.
type tracked struct{ Status, Reason, Stock, Payment, WaitingFor string }

func (t tracked) String() string {
	text := fmt.Sprintf("%s, stock %s, payment %s", t.Status, t.Stock, cmp.Or(t.Payment, "not asked for"))
	if t.Reason != "" {
		text += " (" + t.Reason + ")"
	}
	return text
}

// settled allows for the view's topics being read at different paces.
func (t tracked) settled() bool {
	declined := t.Stock == "released" && t.Payment == "declined"
	return t.WaitingFor == "" && (t.Status == "confirmed" || t.Stock == "refused" || declined)
}

// errStale says that the event did not reach the view in time. Asking again is safe.
var errStale = errors.New("the view is behind")

// track reads an order, and sees at least the event that placed it.
func track(ctx context.Context, api, order string, event uuid.UUID) (tracked, error) {
	body, err := json.Marshal(map[string]any{
		"query": `query($id: String!) { order(id: $id) { status reason stock payment waitingFor } }`, "variables": map[string]string{"id": order},
	})
	if err != nil {
		return tracked{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, api+"/graphql", bytes.NewReader(body))
	if err != nil {
		return tracked{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Viewfold-After", "event:"+event.String())
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return tracked{}, err
	}
	defer response.Body.Close()
	var result struct {
		Data   struct{ Order *tracked }
		Errors []struct {
			Message    string
			Extensions struct{ Code string }
		}
	}
	switch err := json.NewDecoder(response.Body).Decode(&result); {
	case err != nil:
		return tracked{}, err
	case len(result.Errors) > 0 && result.Errors[0].Extensions.Code == "STALE":
		return tracked{}, errStale
	case len(result.Errors) > 0:
		return tracked{}, errors.New(result.Errors[0].Message)
	case result.Data.Order == nil:
		return tracked{}, fmt.Errorf("the view has no order %s", order)
	}
	return *result.Data.Order, nil
}
