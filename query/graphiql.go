package query

import (
	_ "embed"
	"net/http"
)

// The page pins each file that it loads by version and by hash.
//
//go:embed graphiql.html
var graphiQLPage []byte

func graphiQL(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "frame-ancestors 'none'")
	send(w, r, http.StatusOK, graphiQLPage)
}
