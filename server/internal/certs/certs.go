// Package certs holds a server's certificate and its clients' CAs, and reloads them when their files change.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
)

// Files are the PEM files of a server. They are read for each connection, so a rotation takes effect at once.
type Files struct {
	cert, key, clientCA string
	log                 *slog.Logger

	mu sync.Mutex
	// content is what pair and clientCAs were made from.
	content   [][]byte
	pair      *tls.Certificate
	clientCAs *x509.CertPool
	failing   bool
}

// Load reads the files once, to fail early. clientCA may be empty.
func Load(cert, key, clientCA string, log *slog.Logger) (*Files, error) {
	if cert == "" || key == "" {
		return nil, errors.New("TLS needs both a certificate and its key")
	}
	f := &Files{cert: cert, key: key, clientCA: clientCA, log: log}
	return f, f.read()
}

func (f *Files) read() error {
	var content [][]byte
	for _, name := range []string{f.cert, f.key, f.clientCA} {
		if name == "" {
			continue
		}
		data, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		content = append(content, data)
	}
	if slices.EqualFunc(content, f.content, bytes.Equal) {
		return nil
	}
	pair, err := tls.X509KeyPair(content[0], content[1])
	if err != nil {
		return fmt.Errorf("%s and %s: %w", f.cert, f.key, err)
	}
	clientCAs := x509.NewCertPool()
	if f.clientCA != "" && !clientCAs.AppendCertsFromPEM(content[2]) {
		return fmt.Errorf("%s holds no PEM certificate", f.clientCA)
	}
	f.content, f.pair, f.clientCAs = content, &pair, clientCAs
	f.log.Info("loaded the TLS certificate", "expires", pair.Leaf.NotAfter)
	return nil
}

// current reloads the files and returns their content. If they are invalid, as when half written, it
// returns the last good content.
func (f *Files) current() (*tls.Certificate, *x509.CertPool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.read()
	if err != nil && !f.failing {
		f.log.Error("cannot load the TLS files; keeping the last good ones", "error", err)
	}
	f.failing = err != nil
	return f.pair, f.clientCAs
}

// Config returns a listener's configuration. It requests a client certificate, but leaves checking it to
// VerifyClient, because a connection can outlive the certificate and health probes send none.
func (f *Files) Config() *tls.Config {
	config := &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, _ := f.current()
			return pair, nil
		},
	}
	if f.clientCA != "" {
		config.ClientAuth = tls.RequestClientCert
	}
	return config
}

// VerifyClient says why a client's chain, which starts with its own certificate, is not
// to be trusted now.
func (f *Files) VerifyClient(chain []*x509.Certificate) error {
	_, roots := f.current()
	o := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, c := range chain[1:] {
		o.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(o)
	return err
}
