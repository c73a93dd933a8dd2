package server

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/reconq/reconq/broker"
)

const pauseOurs = `{"queue": "ours"}`

// site is the HTTP address of a broker with the queues "ours" and "theirs".
type site struct {
	t            *testing.T
	addr, logged string
	tls          *tls.Config
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serveSite(t *testing.T, security Security, beyondLoopback bool) site {
	manifests, logged := filepath.Join(t.TempDir(), "queues.yaml"), filepath.Join(t.TempDir(), "log")
	const queue = "---\n{apiVersion: reconq.dev/v1, kind: ReconcileQueue, metadata: {name: %s}}\n"
	must(t, os.WriteFile(manifests, fmt.Appendf(nil, queue+queue, "ours", "theirs"), 0o600))
	file, err := os.Create(logged)
	must(t, err)
	c := Config{Security: security, Logger: slog.New(slog.NewTextHandler(file, nil))}
	b, err := broker.New(broker.Config{Manifests: manifests, Logger: c.Logger})
	must(t, err)
	for _, l := range []*net.Listener{&c.GRPC, &c.HTTP} {
		*l, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		must(t, err)
	}
	s := site{t: t, addr: c.HTTP.Addr().String(), logged: logged}
	if beyondLoopback {
		c.HTTP = exposed{c.HTTP}
	}
	ended := make(chan error, 1)
	go func() { ended <- Run(t.Context(), b, c) }()
	t.Cleanup(func() { must(t, errors.Join(<-ended, file.Close())) })
	for b.Ready() != nil && len(ended) == 0 {
		time.Sleep(time.Millisecond)
	}
	return s
}

func (s site) log() string {
	text, err := os.ReadFile(s.logged)
	must(s.t, err)
	return string(text)
}

// expect sends "METHOD PATH" with headers in pairs, and checks the answer.
func (s site) expect(status int, text, request, body string, headers ...string) (string, http.Header) {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	scheme := "http://"
	if s.tls != nil {
		scheme = "https://"
	}
	req, err := http.NewRequestWithContext(s.t.Context(), method, scheme+s.addr+path, strings.NewReader(body))
	must(s.t, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host, req.Close = req.Header.Get("Host"), true
	resp, err := (&http.Transport{TLSClientConfig: s.tls}).RoundTrip(req)
	must(s.t, err)
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status || !strings.Contains(string(got), text) {
		s.t.Errorf("%s %q: got %d %.200q, %v; want %d with %q", request, headers, resp.StatusCode, got, err, status, text)
	}
	return string(got), resp.Header
}

func TestTheDashboardRefusesOtherSitesAndBadRequests(t *testing.T) {
	s := serveSite(t, Security{DashboardHosts: []string{"Proxy.example.com"}}, false)
	const pause = "POST /_page/call/PauseQueue"
	_, header := s.expect(200, "<title>reconq", "GET /", "")
	if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
	for _, host := range []string{"localhost:1", "a.localhost", "[::1]:1", "[::1]", "192.0.2.1", "proxy.example.com:443", "PROXY.example.com."} {
		s.expect(200, "ours", "POST /_page/call/ListQueues", "{}", "Host", host)
	}
	for _, host := range []string{"evil.example", "localhost.evil.example", "127.0.0.1.evil.example:1", "a.proxy.example.com", "notlocalhost"} {
		s.expect(421, "--dashboard-host", "GET /", "", "Host", host)
		s.expect(421, "--dashboard-host", pause, pauseOurs, "Host", host)
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		s.expect(200, "", "GET "+path, "", "Host", "evil.example")
	}
	s.expect(403, "cross-origin", pause, pauseOurs, "Sec-Fetch-Site", "cross-site")
	s.expect(403, "cross-origin", pause, pauseOurs, "Sec-Fetch-Site", "same-site")
	s.expect(403, "cross-origin", pause, pauseOurs, "Origin", "http://evil.example")
	s.expect(415, "application/json", pause, pauseOurs, "Content-Type", "text/plain")
	s.expect(405, "", "OPTIONS /_page/call/PauseQueue", "")
	s.expect(405, "", "GET /_page/call/PauseQueue", "")
	s.expect(404, "", "POST /_page/call/PurgeQueue", pauseOurs)
	s.expect(404, "", "POST /_page/call/Enqueue", pauseOurs)
	s.expect(400, "cannot read the request", pause, "{")
	s.expect(429, "1 MiB", pause, pauseOurs+strings.Repeat(" ", 1<<20))
	s.expect(404, "missing", "POST /_page/call/GetQueue", `{"queue": "missing"}`)
	s.expect(200, "QUEUE_STATE_ACTIVE", "POST /_page/call/GetQueue", pauseOurs)

	s.expect(200, "{}", pause, pauseOurs, "Origin", "http://"+s.addr)
	s.expect(200, "QUEUE_STATE_PAUSED", "POST /_page/call/GetQueue", pauseOurs)
	s.expect(200, `grpc_server_handled_total{grpc_code="OK",grpc_method="PauseQueue"`, "GET /metrics", "")
}

func TestBeyondLoopbackTheDashboardNeedsTLSAndAuth(t *testing.T) {
	s := serveSite(t, Security{}, true)
	s.expect(404, "the dashboard is off", "GET /", "")
	s.expect(404, "the dashboard is off", "POST /_page/call/ListQueues", "{}")
	s.expect(200, "ok", "GET /readyz", "")
	if !strings.Contains(s.log(), "serving only probes and metrics") {
		t.Errorf("the log does not say so:\n%s", s.log())
	}
	serveSite(t, Security{Insecure: true}, true).expect(200, "ours", "POST /_page/call/ListQueues", "{}")
}

func TestTheDashboardsCallsAreLimited(t *testing.T) {
	s := serveSite(t, Security{MaxRequestsPerCaller: 1}, false)
	for range 1000 {
		resp, err := http.Post("http://"+s.addr+"/_page/call/GetVersion", "application/json", strings.NewReader("{}"))
		must(t, err)
		must(t, resp.Body.Close())
		if resp.StatusCode == http.StatusTooManyRequests {
			return
		}
	}
	t.Error("no call was refused")
}

// selfSigned returns the file of a certificate and key that serve as CA, server and client.
func selfSigned(t *testing.T, rights ...string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "oncall", Organization: rights}, DNSNames: []string{"reconq.example.com"}, NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	must(t, os.WriteFile(file, append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...), 0o600))
	return file
}

func TestTheDashboardHoldsACertificateToItsRights(t *testing.T) {
	file := selfSigned(t, "reconq:view:ours", "reconq:administer:ours")
	pair, err := tls.LoadX509KeyPair(file, file)
	must(t, err)
	s := serveSite(t, Security{CertFile: file, KeyFile: file, ClientCAFile: file, Auth: AuthMTLS}, true)
	s.tls = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "reconq.example.com"}
	s.tls.RootCAs.AddCert(pair.Leaf)

	s.expect(200, "<title>", "GET /", "", "Host", "reconq.example.com:7421")
	s.expect(421, "", "GET /", "", "Host", "other.example.com")
	if _, header := s.expect(401, "no client certificate", "POST /_page/call/ListQueues", "{}"); header.Get("WWW-Authenticate") != "" {
		t.Error("the page is told to ask for a token")
	}

	// An unknown caller is answered though its body never comes.
	conn, err := (&tls.Dialer{Config: s.tls}).DialContext(t.Context(), "tcp", s.addr)
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST /_page/call/ListQueues HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n")
	must(t, err)
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "401") {
		t.Errorf("got %q, %v; want a refusal, and no request for the body", line, err)
	}

	s.tls.Certificates = []tls.Certificate{pair}
	if listed, _ := s.expect(200, "ours", "POST /_page/call/ListQueues", "{}"); strings.Contains(listed, "theirs") {
		t.Errorf("the list shows a hidden queue: %s", listed)
	}
	s.expect(403, "lacks the right", "POST /_page/call/PauseQueue", `{"queue": "theirs"}`)
	s.expect(200, "", "POST /_page/call/PauseQueue", pauseOurs)
	for _, want := range []string{"queue=theirs code=PermissionDenied", "queue=ours code=OK"} {
		if !strings.Contains(s.log(), "caller=oncall address=127.0.0.1 action=PauseQueue "+want) {
			t.Errorf("the log lacks %q:\n%s", want, s.log())
		}
	}
}
