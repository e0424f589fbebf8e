package registry

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	requestTimeout = 15 * time.Second
	// maxAnswer leaves room for the largest schema as a JSON string, and for a long list of subjects.
	maxAnswer = 64 << 20
)

var errLongAnswer = fmt.Errorf("the answer is longer than %d MiB; check that the URL is that of a schema registry", maxAnswer>>20)

func httpClient(config *tls.Config) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.Clone(), IdleConnTimeout: time.Minute}
	return &http.Client{Timeout: requestTimeout, Transport: boundedTransport{transport}}
}

// boundedTransport limits each answer after decompression, since the sr client reads it whole.
type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = &boundedBody{ReadCloser: response.Body}
	}
	return response, err
}

type boundedBody struct {
	io.ReadCloser
	read int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += n; b.read > maxAnswer {
		return 0, errLongAnswer
	}
	return n, err
}
