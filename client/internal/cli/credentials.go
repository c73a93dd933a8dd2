package cli

import (
	"github.com/spf13/pflag"

	"github.com/reconq/reconq/client"
)

// credentials holds the flags for verifying a broker and authenticating to it.
type credentials struct {
	useTLS    bool
	tls       client.TLSConfig
	tokenFile string
}

// addFlags adds the flags. Their names differ from reconqd's, because both programs may see the same
// environment variables.
func (c *credentials) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&c.useTLS, "tls", false, "connect by TLS, which the other TLS flags and a token imply")
	flags.StringVar(&c.tls.CAFile, "tls-ca", "", "PEM `file` of the brokers' CA (default: the system's)")
	flags.StringVar(&c.tls.ServerName, "tls-server-name", "", "`name` in the brokers' certificate (default: the host in --server)")
	flags.StringVar(&c.tls.CertFile, "tls-client-cert", "", "PEM `file` of a client certificate")
	flags.StringVar(&c.tls.KeyFile, "tls-client-key", "", "PEM `file` of that certificate's key")
	flags.StringVar(&c.tokenFile, "token-file", "", "`file` with a ServiceAccount's token")
}

func (c *credentials) options() []client.Option {
	if *c == (credentials{}) {
		return nil
	}
	return []client.Option{client.WithTLS(c.tls), client.WithTokenFile(c.tokenFile)}
}
