package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// credentials returns the user and password for a new connection.
type credentials func(context.Context) (user, password string, err error)

// newCredentials takes the password from the URL or from a file. It reads the file
// now, to fail early, and again for each connection, so that the password can rotate.
func newCredentials(server, user, password, file string) (credentials, error) {
	if file == "" {
		return func(context.Context) (string, string, error) { return user, password, nil }, nil
	}
	if password != "" {
		return nil, fmt.Errorf("the %s password is both in the URL and in a file; give only one", server)
	}
	read := func(context.Context) (string, string, error) {
		content, err := os.ReadFile(file)
		// The name is left out, in case the password itself was given for it.
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if err != nil {
			return "", "", fmt.Errorf("read the %s password file: %w", server, err)
		}
		password := strings.TrimRight(string(content), "\r\n")
		if password == "" {
			return "", "", fmt.Errorf("the %s password file %q is empty", server, file)
		}
		return user, password, nil
	}
	_, _, err := read(context.Background())
	return read, err
}

// newTLS returns what makes the TLS configuration of a new connection, or nil if base
// is nil. Like a password, its files are read now and for each connection.
func newTLS(base *tls.Config, o *Options) (func() (*tls.Config, error), error) {
	switch {
	case base == nil && o.CAFile+o.CertFile+o.KeyFile != "":
		return nil, errors.New("a Redis CA or client certificate needs TLS: start the URL with rediss")
	case base == nil:
		return nil, nil
	case (o.CertFile == "") != (o.KeyFile == ""):
		return nil, errors.New("a Redis client certificate and its key must be given together")
	}
	load := func() (*tls.Config, error) {
		config := base.Clone()
		if o.CAFile != "" {
			pem, err := os.ReadFile(o.CAFile)
			if err != nil {
				return nil, fmt.Errorf("read the Redis CA: %w", err)
			}
			if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
				return nil, fmt.Errorf("the Redis CA file %q holds no PEM certificate", o.CAFile)
			}
		}
		if o.CertFile != "" {
			cert, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
			if err != nil {
				return nil, fmt.Errorf("read the Redis client certificate: %w", err)
			}
			config.Certificates = []tls.Certificate{cert}
		}
		return config, nil
	}
	_, err := load()
	return load, err
}
