package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/viewfold/viewfold/internal/nearmiss"
)

const clientID = "viewfold"

// Config says how to reach a cluster.
type Config struct {
	// Brokers holds HOST:PORT of one or more brokers. The rest are found through them.
	Brokers []string
	// TLS turns encryption on. For mutual TLS it holds a certificate.
	TLS *tls.Config
	// Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, or empty for no SASL.
	Mechanism, Username, Password string
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	transport *kafkago.Transport
	seeds     []string
	username  string

	// versions maps a broker's address to its *kmsg.ApiVersionsResponse.
	versions sync.Map
	// layouts maps a topic's name to its *layout.
	layouts sync.Map

	mu sync.Mutex
	// brokers holds the addresses of the cluster's brokers; the one that answered last is first.
	brokers []string
}

// New checks the configuration. The client connects on first use.
func New(config Config) (*Client, error) {
	c := &Client{username: config.Username}
	for _, broker := range config.Brokers {
		if broker = strings.TrimSpace(broker); broker == "" {
			continue
		}
		if _, _, err := net.SplitHostPort(broker); err != nil || strings.ContainsAny(broker, "/,@") {
			return nil, fmt.Errorf("the Kafka broker %q is not of the form HOST:PORT", broker[strings.LastIndex(broker, "@")+1:])
		}
		c.seeds = append(c.seeds, broker)
	}
	if len(c.seeds) == 0 {
		return nil, errors.New("no Kafka broker is given; set KAFKA_BROKERS to HOST:PORT")
	}
	mechanism, err := config.mechanism()
	if err != nil {
		return nil, err
	}
	c.transport = newTransport(config.TLS, mechanism)
	return c, nil
}

func newTransport(encryption *tls.Config, login sasl.Mechanism) *kafkago.Transport {
	if login != nil {
		login = watchedLogin{login}
	}
	return &kafkago.Transport{
		ClientID: clientID, TLS: encryption, SASL: login,
		// Requests are addressed from our own metadata, so the transport's is kept small and rare.
		MetadataTopics: []string{}, MetadataTTL: time.Minute,
	}
}

func (c Config) mechanism() (sasl.Mechanism, error) {
	known := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	name := strings.ToUpper(c.Mechanism)
	switch {
	case name == "" && c.Username == "" && c.Password == "":
		return nil, nil
	case name == "":
		return nil, fmt.Errorf("a Kafka user name or password needs a SASL mechanism: %s", strings.Join(known, ", "))
	case c.Username == "" || c.Password == "":
		return nil, fmt.Errorf("the SASL mechanism %s needs a user name and a password", c.Mechanism)
	case name == known[0]:
		return plain.Mechanism{Username: c.Username, Password: c.Password}, nil
	}
	algorithm, ok := map[string]scram.Algorithm{known[1]: scram.SHA256, known[2]: scram.SHA512}[name]
	if !ok {
		return nil, fmt.Errorf("unknown SASL mechanism %q%s", c.Mechanism, nearmiss.Hint(name, known))
	}
	mechanism, err := scram.Mechanism(algorithm, c.Username, c.Password)
	if err != nil { // its text quotes the password
		return nil, errors.New("the Kafka user name or password holds a character that SCRAM does not allow")
	}
	return mechanism, nil
}

// Close drops the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }
