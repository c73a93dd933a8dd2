package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// CertName is the DNS name in a Cert, which is also good for 127.0.0.1.
const CertName = "redis.test"

// Cert is a self-signed certificate, for a server or a client, in PEM files.
type Cert struct{ File, KeyFile string }

// NewCert makes a Cert that lasts as long as the test.
func NewCert(tb testing.TB) Cert {
	tb.Helper()
	check := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{CertName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = rand.Text()
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)

	dir := tb.TempDir()
	c := Cert{File: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	check(os.WriteFile(c.File, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	check(os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return c
}

// Args makes a server show this certificate, and demand that of client.
func (c Cert) Args(client Cert) []string {
	return []string{"--tls-cert-file", c.File, "--tls-key-file", c.KeyFile, "--tls-ca-cert-file", client.File}
}

// ListenTLS gives a server that was started with Cert.Args a TLS port, and returns it.
func (s *Server) ListenTLS() string {
	s.tb.Helper()
	port := FreePort(s.tb)
	s.Do("config", "set", "tls-port", port)
	return port
}

// FreePort returns a loopback port that is the test's own until it ends.
func FreePort(tb testing.TB) string {
	tb.Helper()
	return strconv.Itoa(reservePort(tb))
}
