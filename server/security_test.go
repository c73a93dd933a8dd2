package server

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/reconq/reconq/broker"
)

// exposed is a listener on loopback that claims to be on every interface.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv6unspecified, Port: 7420} }

func TestServingBeyondLoopbackNeedsTLSAndAuth(t *testing.T) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	pem := filepath.Join(t.TempDir(), "both.pem")
	if err != nil || os.WriteFile(pem, append(certPEM, keyPEM...), 0o600) != nil {
		t.Fatal("cannot make a certificate", err)
	}
	cluster := &rest.Config{Host: "127.0.0.1:1"}
	for _, c := range []struct {
		Security
		want string
	}{
		{Security{}, "beyond loopback"},
		{Security{CertFile: pem, KeyFile: pem}, "beyond loopback"},
		{Security{Auth: AuthKubernetes, Cluster: cluster}, "beyond loopback"},
		{Security{Insecure: true}, ""},
		{Security{CertFile: pem, KeyFile: pem, Auth: AuthKubernetes, Cluster: cluster}, ""},
		{Security{CertFile: pem, KeyFile: pem, Auth: AuthMTLS, ClientCAFile: pem}, ""},
		{Security{Insecure: true, Auth: "basic"}, "use none, kubernetes or mtls"},
		{Security{Insecure: true, Auth: AuthMTLS}, "needs --client-ca"},
		{Security{Insecure: true, Auth: AuthMTLS, ClientCAFile: pem}, "both a certificate and its key"},
		{Security{Insecure: true, CertFile: pem, KeyFile: pem, ClientCAFile: pem}, "checks nobody"},
		{Security{Insecure: true, CertFile: pem, KeyFile: pem + ".missing"}, "no such file"},
		{Security{Insecure: true, MaxStreamsPerCaller: -1}, "must not be negative"},
		{Security{Insecure: true, DashboardHosts: []string{"https://proxy:443"}}, "without a scheme or port"},
	} {
		log := slog.New(slog.DiscardHandler)
		b, err := broker.New(broker.Config{Logger: log})
		if err != nil {
			t.Fatal(err)
		}
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		err = Run(ended, b, Config{GRPC: exposed{listener}, Security: c.Security, Logger: log})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.Security, err, c.want)
		}
	}
}
