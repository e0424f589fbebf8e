package query

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"
)

// Config configures a Server. Its zero value works.
type Config struct {
	// DatabaseURL may name a replica or a pooler. If it is empty, the PG environment variables apply.
	DatabaseURL string
	// Logger is slog's default if nil.
	Logger *slog.Logger
	// GraphiQL shows an editor to browsers that open /graphql. It loads from a CDN.
	GraphiQL bool
	// Origins are the other sites, such as https://app.example.com, whose pages may call the API
	// and open WebSockets. One may hold a *, and "*" alone allows all. With none, CORS is off.
	Origins []string
	Auth    Auth
	Limits  Limits
}

// Auth says how callers prove who they are. With nothing set everyone is admitted, with no claims.
type Auth struct {
	// JWKSURL serves the public keys that tokens are signed with. It needs Issuer and Audience.
	JWKSURL string
	// JWTSecret is a shared secret of 32 bytes or more, in place of JWKSURL.
	JWTSecret string
	// Issuer and Audience, where set, must be in each token.
	Issuer, Audience string
	// APIKeys maps each key, of 16 characters or more, to the claims that it carries.
	APIKeys map[string]map[string]any
}

// Enabled tells whether callers need credentials.
func (a Auth) Enabled() bool { return a.JWKSURL != "" || a.JWTSecret != "" || len(a.APIKeys) > 0 }

// Limits bound what one client can ask for. A zero field takes its value from DefaultLimits.
type Limits struct {
	// BodyBytes bounds a request's body, its query string, and a WebSocket message.
	BodyBytes int
	// Tokens bounds a query's text, and the fields and conditions that it expands to.
	Tokens int
	// Depth bounds the nesting of fields, and that of filters.
	Depth int
	// Aliases counts each use of a fragment anew.
	Aliases int
	// Rows bounds the view rows that an answer would hold if every page were full.
	Rows int
	// ResponseBytes bounds an answer before it is compressed.
	ResponseBytes int
	// Subscriptions bounds the open subscriptions of the server, and also its WebSockets.
	Subscriptions int
	// Plans is the size of the plan cache.
	Plans int
	// Statement bounds the time of a request's SQL, with its wait for a connection.
	Statement time.Duration
	// Wait bounds the wait for Viewfold-After.
	Wait time.Duration
	// SlowClient is how long a client may take to send a body, to accept a message or each MiB of
	// a response, and on a WebSocket to say who it is.
	SlowClient time.Duration
}

// DefaultLimits gives the limits that apply where none is set.
func DefaultLimits() Limits {
	return Limits{
		BodyBytes: 1 << 20, Tokens: 10_000, Depth: 15, Aliases: 100, Rows: 100_000, Subscriptions: 10_000, Plans: 1000,
		ResponseBytes: 64 << 20, Statement: 10 * time.Second, Wait: 5 * time.Second, SlowClient: 10 * time.Second,
	}
}

func (c Config) withDefaults() (Config, error) {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	l, d := &c.Limits, DefaultLimits()
	return c, cmp.Or(
		fill("BodyBytes", &l.BodyBytes, d.BodyBytes), fill("Tokens", &l.Tokens, d.Tokens), fill("Depth", &l.Depth, d.Depth),
		fill("Aliases", &l.Aliases, d.Aliases), fill("Rows", &l.Rows, d.Rows), fill("Plans", &l.Plans, d.Plans),
		fill("ResponseBytes", &l.ResponseBytes, d.ResponseBytes),
		fill("Subscriptions", &l.Subscriptions, d.Subscriptions), fill("Statement", &l.Statement, d.Statement),
		fill("Wait", &l.Wait, d.Wait), fill("SlowClient", &l.SlowClient, d.SlowClient), checkOrigins(c.Origins))
}

func fill[T int | time.Duration](name string, limit *T, standard T) error {
	if *limit = cmp.Or(*limit, standard); *limit < 0 {
		return fmt.Errorf("the limit %s is %v; it must be positive, or zero for the default of %v", name, *limit, standard)
	}
	return nil
}

// checkOrigins refuses what no browser would send, since that would match nothing in silence.
func checkOrigins(origins []string) error {
	for _, origin := range origins {
		parsed, err := url.Parse(strings.Replace(origin, "*", "0", 1))
		if origin != "*" && (err != nil || parsed.Scheme == "" || parsed.Host == "" || parsed.Path != "" || strings.Count(origin, "*") > 1) {
			return fmt.Errorf("the origin %q must be a scheme and a host with no path or final slash, such as https://app.example.com", origin)
		}
	}
	return nil
}
