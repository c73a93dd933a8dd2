package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

// TLSConfig names PEM files. They are read for each connection, so they can be rotated
// while the client runs.
type TLSConfig struct {
	// CAFile holds the CAs of the brokers' certificates. The default is the system's.
	CAFile string
	// CertFile and KeyFile hold a client certificate and its key.
	CertFile, KeyFile string
	// ServerName is the name that a broker's certificate must have. The default is the host in the broker's address.
	ServerName string
}

// WithTLS connects by TLS.
func WithTLS(config TLSConfig) Option {
	return func(o *clientOptions) { o.tls = &config }
}

// WithTokenFile sends a bearer token with each call, such as a ServiceAccount's that is
// projected for the audience "reconq". The file is read each time. It needs TLS.
func WithTokenFile(path string) Option {
	return func(o *clientOptions) { o.tokenFile = tokenFile(path) }
}

// dialOptions reads each file once, to fail early.
func (o *clientOptions) dialOptions() (options []grpc.DialOption, err error) {
	if o.tls != nil {
		loaded, err := o.tls.load()
		if err != nil {
			return nil, err
		}
		options = append(options, grpc.WithTransportCredentials(reloadingTLS{loaded, *o.tls}))
		if o.tls.ServerName != "" {
			options = append(options, grpc.WithAuthority(o.tls.ServerName))
		}
	}
	if o.tokenFile != "" {
		if o.tls == nil && len(o.dial) == 0 {
			return nil, errors.New("a token is sent only over TLS; add WithTLS")
		}
		if _, err := o.tokenFile.read(); err != nil {
			return nil, err
		}
		options = append(options, grpc.WithPerRPCCredentials(o.tokenFile))
	}
	return append(options, o.dial...), nil
}

func (c TLSConfig) load() (credentials.TransportCredentials, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		bundle, err := os.ReadFile(c.CAFile)
		if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(bundle) {
			err = fmt.Errorf("%s holds no PEM certificate", c.CAFile)
		}
		if err != nil {
			return nil, fmt.Errorf("read the brokers' CA: %w", err)
		}
	}
	if (c.CertFile == "") != (c.KeyFile == "") {
		return nil, errors.New("a client certificate and its key must be given together")
	}
	if c.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("read the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

// reloadingTLS reads the TLS files again for each handshake. If they are half written, the handshake fails
// and is retried like any other failed connection.
type reloadingTLS struct {
	credentials.TransportCredentials
	files TLSConfig
}

func (r reloadingTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	current, err := r.files.load()
	if err != nil {
		return nil, nil, err
	}
	return current.ClientHandshake(ctx, authority, conn)
}

func (r reloadingTLS) Clone() credentials.TransportCredentials { return r }

type tokenFile string

func (f tokenFile) read() (string, error) {
	content, err := os.ReadFile(string(f))
	// The error leaves out the file's name, in case the user passed the token itself as the name.
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("read the token file: %w", failed.Err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF"))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one token, in ASCII", f)
	}
	return token, nil
}

func (f tokenFile) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := f.read()
	if err != nil {
		// Unavailable makes a worker retry. Another code would stop it while its token is being replaced.
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}

func (tokenFile) RequireTransportSecurity() bool { return true }
