package kafka_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/viewfold/viewfold/internal/kafka"
)

// selfSigned returns a certificate for loopback, and a pool that trusts it.
func selfSigned(t *testing.T) ([]tls.Certificate, *x509.CertPool) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	parsed, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(parsed)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, pool
}

// use goes through every kind of connection: to a seed, a leader and a group's coordinator.
func use(t *testing.T, config kafka.Config) {
	t.Helper()
	r := &rig{T: t, client: connect(t, config), topic: "books"}
	require.NoError(t, r.client.Check(t.Context()))
	require.NoError(t, r.client.CreateTopic(t.Context(), r.topic, 1, nil))
	require.NoError(t, r.client.Produce(t.Context(), []kafka.Record{r.record("a", "one")}))
	got, _ := r.drain(r.starts()[0], 1<<20)
	assert.Equal(t, []string{"one"}, values(got))
	r.join().await(1)
}

func failure(t *testing.T, config kafka.Config) string {
	t.Helper()
	err := connect(t, config).Check(t.Context())
	require.ErrorIs(t, err, kafka.ErrHandshake)
	return err.Error()
}

func TestTLSChecksTheBroker(t *testing.T) {
	t.Parallel()
	certificate, trusted := selfSigned(t)
	_, stranger := selfSigned(t)
	brokers := fakeCluster(t, kfake.TLS(&tls.Config{Certificates: certificate})).ListenAddrs()
	use(t, kafka.Config{Brokers: brokers, TLS: &tls.Config{RootCAs: trusted}})
	assert.Contains(t, failure(t, kafka.Config{Brokers: brokers, TLS: &tls.Config{RootCAs: stranger}}), "certificate signed by unknown authority")
	assert.Contains(t, failure(t, kafka.Config{Brokers: brokers}), "it expects TLS")
}

func TestAnOutageIsNoFailedHandshake(t *testing.T) {
	t.Parallel()
	proxy, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = proxy.Close() })
	go func() { // like a proxy whose broker is down
		for conn, err := proxy.Accept(); err == nil; conn, err = proxy.Accept() {
			_ = conn.Close()
		}
	}()
	for _, encryption := range []*tls.Config{nil, {}} {
		err := connect(t, kafka.Config{Brokers: []string{proxy.Addr().String()}, TLS: encryption, Mechanism: "PLAIN", Username: "ada", Password: "right"}).Check(t.Context())
		require.ErrorContains(t, err, "the connection was closed")
		assert.NotErrorIs(t, err, kafka.ErrHandshake)
	}
}

func TestMutualTLSPresentsOurCertificate(t *testing.T) {
	t.Parallel()
	theirs, trustsThem := selfSigned(t)
	ours, trustsUs := selfSigned(t)
	brokers := fakeCluster(t, kfake.TLS(&tls.Config{Certificates: theirs, ClientCAs: trustsUs, ClientAuth: tls.RequireAndVerifyClientCert})).ListenAddrs()
	use(t, kafka.Config{Brokers: brokers, TLS: &tls.Config{RootCAs: trustsThem, Certificates: ours}})
	assert.Regexp(t, "certificate required|a client certificate", failure(t, kafka.Config{Brokers: brokers, TLS: &tls.Config{RootCAs: trustsThem}}))
}

func TestSASLLogsInAndAWrongPasswordSaysSo(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			certificate, trusted := selfSigned(t)
			cluster := fakeCluster(t, kfake.TLS(&tls.Config{Certificates: certificate}), kfake.EnableSASL(), kfake.Superuser(mechanism, "ada", "right"))
			config := kafka.Config{Brokers: cluster.ListenAddrs(), TLS: &tls.Config{RootCAs: trusted}}
			assert.Contains(t, failure(t, config), "SASL user name and password")

			config.Mechanism, config.Username, config.Password = strings.ToLower(mechanism), "ada", "right"
			use(t, config)

			config.Password = "mistyped"
			message := failure(t, config)
			assert.Contains(t, message, `the user name "ada" or its password was refused`)
			assert.NotContains(t, message, config.Password)
		})
	}
}

func TestASeedThatIsDownIsPassedOver(t *testing.T) {
	t.Parallel()
	down := fakeCluster(t, kfake.NumBrokers(1), kfake.EnableSASL()).ListenAddrs() // it hangs up on us
	use(t, kafka.Config{Brokers: append(down, " "+fakeCluster(t).ListenAddrs()[0], "")})
}

func TestABadConfigurationIsRefusedWithoutItsSecret(t *testing.T) {
	t.Parallel()
	broker := []string{"127.0.0.1:9092"}
	for want, config := range map[string]kafka.Config{
		"set KAFKA_BROKERS":                {Brokers: []string{" "}},
		`"kafka" is not of the form`:       {Brokers: []string{"kafka"}},
		`"PLAINTEXT://kafka" is not of`:    {Brokers: []string{"PLAINTEXT://kafka"}},
		`"kafka:9092" is not of`:           {Brokers: []string{"ada:secret@kafka:9092"}},
		"needs a SASL mechanism":           {Brokers: broker, Username: "ada", Password: "secret"},
		"needs a user name and a password": {Brokers: broker, Mechanism: "PLAIN", Username: "ada"},
		`did you mean "SCRAM-SHA-256"?`:    {Brokers: broker, Mechanism: "scram-sha256", Username: "ada", Password: "secret"},
		"SCRAM does not allow":             {Brokers: broker, Mechanism: "SCRAM-SHA-256", Username: "ada", Password: "secret\a"},
	} {
		_, err := kafka.New(config)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}
