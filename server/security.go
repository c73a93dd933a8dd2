package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"

	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/server/internal/access"
	"github.com/reconq/reconq/server/internal/certs"
)

// Security says how callers are authenticated, and sets their limits. docs/security.md describes the rights.
type Security struct {
	// CertFile and KeyFile hold the PEM certificate and key that both listeners use for TLS. Like
	// ClientCAFile, they are reloaded when they change.
	CertFile, KeyFile string
	// ClientCAFile holds the CAs of clients' certificates. AuthMTLS needs it, and
	// AuthKubernetes then takes a certificate in place of a token.
	ClientCAFile string
	// Auth defaults to AuthNone.
	Auth Auth
	// Cluster is the API server that AuthKubernetes asks.
	Cluster *rest.Config
	// TokenAudience is what a token must have been issued for. The default is "reconq".
	TokenAudience string
	// OtherTokenAudiences are accepted as well as TokenAudience.
	OtherTokenAudiences []string
	// Insecure allows serving beyond loopback without both TLS and authentication.
	Insecure bool
	// DashboardHosts are more names that the dashboard answers to, such as a proxy's. It
	// always answers to IP addresses, localhost and the names in CertFile.
	DashboardHosts []string
	// MaxStreamsPerCaller limits the streams that one caller may have open. It defaults to 2,000.
	MaxStreamsPerCaller int
	// MaxRequestsPerCaller limits one caller's requests per second. It defaults to 5,000.
	MaxRequestsPerCaller int
	// MaxReadsPerCaller limits one caller's reads of objects per second, which do not count as requests.
	// It defaults to 100,000.
	MaxReadsPerCaller int
}

// Auth is a way to authenticate callers and check their rights.
type Auth string

const (
	// AuthNone lets every caller do everything.
	AuthNone Auth = "none"
	// AuthKubernetes takes ServiceAccount tokens, and leaves rights to the cluster.
	AuthKubernetes Auth = "kubernetes"
	// AuthMTLS takes client certificates, which name their own rights.
	AuthMTLS Auth = "mtls"
)

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

// protection holds the guard and the TLS configuration that were built from a Security.
type protection struct {
	guard *access.Guard
	// tls is nil for plaintext.
	tls *tls.Config
	// mayLeaveLoopback says that queues may be served on any address.
	mayLeaveLoopback bool
}

func (s Security) start(log *slog.Logger) (p protection, err error) {
	auth := cmp.Or(s.Auth, AuthNone)
	limits := access.Limits{
		Streams: cmp.Or(s.MaxStreamsPerCaller, 2000), Requests: cmp.Or(s.MaxRequestsPerCaller, 5000), Reads: cmp.Or(s.MaxReadsPerCaller, 100_000),
	}
	switch {
	case auth != AuthNone && auth != AuthKubernetes && auth != AuthMTLS:
		return p, fmt.Errorf("--auth is %q; use none, kubernetes or mtls", auth)
	case auth == AuthMTLS && s.ClientCAFile == "":
		return p, errors.New("--auth mtls needs --client-ca")
	case auth == AuthNone && s.ClientCAFile != "":
		return p, errors.New("--client-ca alone checks nobody; add --auth mtls")
	case auth == AuthKubernetes && s.Cluster == nil:
		return p, errors.New("--auth kubernetes needs a cluster")
	case limits.Streams < 0 || limits.Requests < 0 || limits.Reads < 0:
		return p, errors.New("a caller's limits must not be negative")
	}
	for _, host := range s.DashboardHosts {
		if !hostName.MatchString(host) {
			return p, fmt.Errorf("--dashboard-host is %q; give one name, such as reconq.example.com, without a scheme or port", host)
		}
	}

	var certificates *access.Certificates
	if s.CertFile+s.KeyFile+s.ClientCAFile != "" {
		files, err := certs.Load(s.CertFile, s.KeyFile, s.ClientCAFile, log)
		if err != nil {
			return p, fmt.Errorf("--tls-cert, --tls-key and --client-ca: %w", err)
		}
		if p.tls = files.Config(); s.ClientCAFile != "" {
			certificates = access.NewCertificates(files.VerifyClient)
		}
	}
	var policy access.Authority = access.Open{}
	switch auth {
	case AuthMTLS:
		policy = certificates
	case AuthKubernetes:
		audiences := append([]string{s.TokenAudience}, s.OtherTokenAudiences...)
		for i := range audiences {
			audiences[i] = cmp.Or(audiences[i], "reconq")
		}
		if policy, err = access.NewKubernetes(s.Cluster, audiences, certificates, log); err != nil {
			return p, err
		}
	}
	p.guard, p.mayLeaveLoopback = access.NewGuard(policy, limits, log), s.Insecure || p.tls != nil && auth != AuthNone
	return p, nil
}

// certified reports whether the current serving certificate is valid for a host name.
func (p protection) certified(host string) bool {
	if p.tls == nil {
		return false
	}
	pair, err := p.tls.GetCertificate(&tls.ClientHelloInfo{ServerName: host})
	return err == nil && pair.Leaf.VerifyHostname(host) == nil
}

// mayServe says whether queues may be served on a listener.
func (p protection) mayServe(l net.Listener) bool {
	address, isTCP := l.Addr().(*net.TCPAddr)
	return p.mayLeaveLoopback || isTCP && address.IP.IsLoopback() || l.Addr().Network() == "unix"
}
