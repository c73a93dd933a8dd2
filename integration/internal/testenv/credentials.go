package testenv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// The API server's secrets, in the cluster's folder. The one key serves TLS and signs tokens.
const (
	certFile  = "server.crt"
	keyFile   = "server.key"
	tokenFile = "tokens.csv"
)

// writeCredentials makes the secrets of an API server at addr, and returns its admin's Config.
func writeCredentials(dir, addr string) (*rest.Config, error) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return nil, fmt.Errorf("make the API server's certificate: %w", err)
	}
	token := rand.Text()
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, certFile), certPEM, 0o600),
		os.WriteFile(filepath.Join(dir, keyFile), keyPEM, 0o600),
		os.WriteFile(filepath.Join(dir, tokenFile), []byte(token+",admin,admin,system:masters\n"), 0o600),
	); err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            "https://" + addr,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: certPEM},
		QPS:             -1,
	}, nil
}

// ConfigVia returns Config for reaching the API server through a Proxy at addr.
func (c *Cluster) ConfigVia(addr string) *rest.Config {
	config := rest.CopyConfig(c.Config)
	config.Host = "https://" + addr
	return config
}

// WriteKubeconfig saves the host, CA and token of config in a new file, which Stop removes.
func (c *Cluster) WriteKubeconfig(config *rest.Config) (string, error) {
	const name = "reconq-test"
	path := filepath.Join(c.dir, "kubeconfig-"+rand.Text()[:8])
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
	if err != nil {
		return "", fmt.Errorf("write a kubeconfig: %w", err)
	}
	return path, nil
}
