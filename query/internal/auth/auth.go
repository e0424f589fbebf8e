// Package auth finds out who is calling, and which rows of each view they may see.
package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/viewfold/viewfold/query/internal/fault"
)

const (
	shortestSecret = 32
	shortestKey    = 16
	clockSkew      = 5 * time.Second
	// A verified token is trusted this long before its signature is checked again, so that a key
	// taken out of the JWKS stops working.
	recheckAfter   = time.Minute
	jwksRefresh    = 5 * time.Minute
	rememberTokens = 4096
)

// Config is documented on query.Auth.
type Config struct {
	JWKSURL, JWTSecret, Issuer, Audience string
	APIKeys                              map[string]map[string]any
}

// Caller is the holder of one credential, or of none.
type Caller struct {
	// Anonymous is set where the server asks for credentials and got none.
	Anonymous bool
	// Expires is zero for a credential that does not expire.
	Expires time.Time

	claims  map[string]any
	recheck time.Time
	grants  atomic.Pointer[Grants]
}

// digest stands in for a credential, so that the time of a look-up tells nothing of its text.
type digest = [sha256.Size]byte

// Authenticator checks credentials.
type Authenticator struct {
	nobody   *Caller
	apiKeys  map[digest]*Caller
	parser   *jwt.Parser
	key      func(context.Context) jwt.Keyfunc
	verified *lru.Cache[digest, *Caller]
}

// New checks the configuration. It refreshes a JWKS in the background until ctx ends.
func New(ctx context.Context, config Config, log *slog.Logger) (*Authenticator, error) {
	a := &Authenticator{apiKeys: map[digest]*Caller{}}
	for key, claims := range config.APIKeys {
		if len(key) < shortestKey {
			return nil, fmt.Errorf("an API key has %d characters; use at least %d", len(key), shortestKey)
		}
		a.apiKeys[sha256.Sum256([]byte(key))] = &Caller{claims: claims}
	}
	if err := a.acceptTokens(ctx, config, log); err != nil {
		return nil, err
	}
	a.nobody = &Caller{Anonymous: a.parser != nil || len(a.apiKeys) > 0}
	return a, nil
}

func (a *Authenticator) acceptTokens(ctx context.Context, config Config, log *slog.Logger) (err error) {
	var methods []string
	switch {
	case config.JWKSURL == "" && config.JWTSecret == "" && config.Issuer == "" && config.Audience == "":
		return nil
	case (config.JWKSURL == "") == (config.JWTSecret == ""):
		return errors.New("JWTs need either a JWKS URL or a secret, and not both")
	case config.JWKSURL != "" && (config.Issuer == "" || config.Audience == ""):
		return errors.New("a JWKS URL needs an issuer and an audience too, or tokens meant for other services would pass")
	case config.JWKSURL != "":
		methods = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
		keys, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{config.JWKSURL}, keyfunc.Override{
			HTTPTimeout: 10 * time.Second, RefreshInterval: jwksRefresh, RateLimitWaitMax: 5 * time.Second,
			RefreshErrorHandlerFunc: func(string) func(context.Context, error) {
				return func(_ context.Context, err error) { log.Error("cannot fetch the JWKS", "error", err) }
			},
		})
		if err != nil {
			return fmt.Errorf("JWKS URL: %w", err)
		}
		a.key = keys.KeyfuncCtx
	case len(config.JWTSecret) < shortestSecret:
		return fmt.Errorf("the JWT secret has %d bytes; use at least %d", len(config.JWTSecret), shortestSecret)
	default:
		methods = []string{"HS256", "HS384", "HS512"}
		a.key = func(context.Context) jwt.Keyfunc {
			return func(*jwt.Token) (any, error) { return []byte(config.JWTSecret), nil }
		}
	}
	options := []jwt.ParserOption{
		jwt.WithValidMethods(methods), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew),
		jwt.WithJSONNumber(), jwt.WithIssuer(config.Issuer),
	}
	if config.Audience != "" {
		options = append(options, jwt.WithAudience(config.Audience))
	}
	a.parser = jwt.NewParser(options...)
	a.verified, err = lru.New[digest, *Caller](rememberTokens)
	return err
}

// Identify reads X-API-Key, or else a bearer token, which may be an API key too. A server with no
// authentication ignores both.
func (a *Authenticator) Identify(ctx context.Context, header http.Header) (*Caller, error) {
	if !a.nobody.Anonymous {
		return a.nobody, nil
	}
	credential := header.Get("X-Api-Key")
	isKey := credential != ""
	if !isKey {
		authorization := header.Get("Authorization")
		if authorization == "" {
			return a.nobody, nil
		}
		scheme, token, _ := strings.Cut(authorization, " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return nil, fault.New(fault.Unauthenticated, `the Authorization header must be "Bearer TOKEN"`)
		}
		credential = strings.TrimSpace(token)
	}
	sum := sha256.Sum256([]byte(credential))
	if caller := a.apiKeys[sum]; caller != nil {
		return caller, nil
	}
	if isKey || a.parser == nil {
		return nil, fault.New(fault.Unauthenticated, "the API key is not known")
	}
	return a.verify(ctx, credential, sum)
}

func (a *Authenticator) verify(ctx context.Context, token string, sum digest) (*Caller, error) {
	now := time.Now()
	if caller, ok := a.verified.Get(sum); ok && now.Before(caller.recheck) && now.Before(caller.Expires) {
		return caller, nil
	}
	claims := jwt.MapClaims{}
	if _, err := a.parser.ParseWithClaims(token, claims, a.key(ctx)); err != nil {
		return nil, refusal(err)
	}
	expires, err := claims.GetExpirationTime()
	if err != nil {
		return nil, refusal(err)
	}
	caller := &Caller{claims: claims, Expires: expires.Add(clockSkew), recheck: now.Add(recheckAfter)}
	a.verified.Add(sum, caller)
	return caller, nil
}

// refusal names the check that failed, without the details, which may tell of the JWKS's server.
func refusal(err error) error {
	for _, cause := range []error{
		jwt.ErrTokenMalformed, jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet, jwt.ErrTokenInvalidIssuer, jwt.ErrTokenInvalidAudience,
	} {
		if errors.Is(err, cause) {
			return fault.New(fault.Unauthenticated, "%v", cause)
		}
	}
	if errors.Is(err, jwt.ErrTokenRequiredClaimMissing) {
		return fault.New(fault.Unauthenticated, "token lacks exp, iss or aud")
	}
	return fault.New(fault.Unauthenticated, "token cannot be verified")
}
