package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// CA issues certificates for loopback.
type CA struct {
	// File holds its own certificate, and PEM is that file's content.
	File string
	PEM  []byte

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewCA returns a CA whose file is in dir.
func NewCA(dir string) (*CA, error) {
	name := "ca-" + rand.Text()[:8]
	ca := &CA{File: filepath.Join(dir, name+".crt")}
	var err error
	if ca.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if ca.cert, err = cert.NewSelfSignedCACert(cert.Config{CommonName: name}, ca.key); err != nil {
		return nil, err
	}
	ca.PEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw})
	return ca, os.WriteFile(ca.File, ca.PEM, 0o600)
}

// Trust returns a client's configuration that trusts this CA alone.
func (ca *CA) Trust() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(ca.cert)
	return config
}

// Issue writes a certificate that serves both a server and a client, and its key.
func (ca *CA) Issue(certFile, keyFile string, life time.Duration, name string, organizations ...string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, Organization: organizations},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(life),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca.cert, key.Public(), ca.key)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return errors.Join(err, os.WriteFile(keyFile, keyPEM, 0o600),
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
}
