package redisstore

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

// Where docs/redis.md gives its ACL rules.
const (
	leastACL    = "ACL SETUSER reconq ([^`]+)"
	databaseACL = "other than 0 \\| `([^`]+)"
	clusterACL  = "A Cluster \\| `([^`]+)"
	sentinelACL = "user needs only `([^`]+)"
)

// documented returns rules from the manual, so that the tests try what users copy.
func documented(t *testing.T, pattern string) []string {
	t.Helper()
	manual, err := os.ReadFile("../../../../docs/redis.md")
	check(t, err)
	match := regexp.MustCompile(pattern).FindSubmatch(manual)
	if match == nil {
		t.Fatalf("docs/redis.md has no %s", pattern)
	}
	return strings.Fields(strings.NewReplacer("PASSWORD", password, `\|`, "|").Replace(string(match[1])))
}

func setUser(server *redistest.Server, name string, rules ...string) {
	command := []any{"acl", "setuser", name}
	for _, rule := range rules {
		command = append(command, rule)
	}
	server.Do(command...)
}

// restrict returns url for a user with the least ACL and the extra rules. The test
// fails if a server refuses that user anything.
func restrict(t *testing.T, url string, extra []string, servers ...*redistest.Server) string {
	t.Helper()
	for _, server := range servers {
		setUser(server, "reconq", slices.Concat(documented(t, leastACL), extra)...)
		t.Cleanup(func() {
			if refused := server.Do("acl", "log"); refused != "[]" {
				t.Errorf("the ACL refused %s", refused)
			}
		})
	}
	return strings.Replace(url, "://", "://reconq:"+password+"@", 1)
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestLeastACL(t *testing.T) {
	t.Parallel()
	try := func(t *testing.T, url string) {
		s := open(t, url, "")
		check(t, s.Ping(t.Context()))
		exercise(t, s)
		q := configured(t, s)
		awaitHint(t, q, open(t, url, ""))
		for method, err := range callEach(t.Context(), q) {
			if err != nil && !errors.Is(err, queue.ErrSpecChanged) && !errors.Is(err, queue.ErrNoGroups) {
				t.Errorf("%s: %v", method, err)
			}
		}
		_, err := s.Names(t.Context())
		check(t, err)
	}
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := flavor.Start(t)
			try(t, restrict(t, server.URL, nil, server))
			try(t, restrict(t, server.URL+"/1", documented(t, databaseACL), server))
		})
	}
}

func TestWorksWithoutInfoAndTheChannel(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	setUser(server, "reconq", append(documented(t, leastACL), "resetchannels", "-info")...)
	s, log := openWith(t, Options{URL: "redis://reconq:" + password + "@" + server.Addr})
	exercise(t, s)
	eventually(t, "both warnings", func() bool { return log.count("hint channel") == 1 && log.count("does not tell its eviction") == 1 })
}

func TestPasswordFileRotates(t *testing.T) {
	t.Parallel()
	server, file := redistest.Start(t), writeFile(t, password+" 1\n")
	setUser(server, "reconq", "on", ">"+password+" 1", "~*", "&*", "+@all")
	s, _ := openWith(t, Options{URL: "redis://reconq@" + server.Addr, PasswordFile: file})
	exercise(t, s)

	setUser(server, "reconq", "resetpass", ">"+password+" 2")
	eventually(t, "the old password to fail", func() bool {
		server.Do("client", "kill", "user", "reconq")
		return s.Ping(t.Context()) != nil
	})
	expectError(t, s.Ping(t.Context()), "WRONGPASS")
	check(t, os.Remove(file))
	expectError(t, s.Ping(t.Context()), "password file: no such file")
	check(t, os.WriteFile(file, []byte(password+" 2\r\n"), 0o600))
	exercise(t, s)
}

func TestOpenRefusesBadFiles(t *testing.T) {
	t.Parallel()
	addr, cert, file := redistest.Start(t).Addr, redistest.NewCert(t), writeFile(t, password)
	plain, secure := "redis://"+addr, "rediss://"+addr
	for want, o := range map[string]Options{
		"no such file":       {URL: plain, PasswordFile: password},
		"is empty":           {URL: plain, PasswordFile: writeFile(t, "\n")},
		"Redis password is":  {URL: "redis://:" + password + "@" + addr, PasswordFile: file},
		"Sentinel password":  {URL: "redis+sentinel://" + addr + "/m?sentinel_password=" + password, SentinelPasswordFile: file},
		"redis+sentinel://":  {URL: plain, SentinelPasswordFile: file},
		"needs TLS":          {URL: plain, CAFile: cert.File},
		"no PEM certificate": {URL: secure, CAFile: file},
		"given together":     {URL: secure, CertFile: cert.File},
		"does not match":     {URL: secure, CertFile: cert.File, KeyFile: redistest.NewCert(t).KeyFile},
	} {
		_, err := Open(o)
		expectError(t, err, want)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, client := redistest.NewCert(t), redistest.NewCert(t)
	with := func(url, ca string) *Store {
		s, _ := openWith(t, Options{URL: url, CAFile: ca, CertFile: client.File, KeyFile: client.KeyFile})
		return s
	}
	server := redistest.Start(t, cert.Args(client)...)
	port := server.ListenTLS()
	url := "rediss://127.0.0.1:" + port
	exercise(t, with(url, cert.File))
	expectError(t, with(url, client.File).Ping(t.Context()), "unknown authority")
	expectError(t, with(url+"?tls_server_name=other.test", cert.File).Ping(t.Context()), "not other.test")
	exercise(t, with(url+"?tls_server_name="+redistest.CertName, cert.File))
	if anonymous, _ := openWith(t, Options{URL: url, CAFile: cert.File}); anonymous.Ping(t.Context()) == nil {
		t.Error("got in without a client certificate")
	}

	port, serverPort := redistest.FreePort(t), port
	watcher := redistest.StartSentinel(t, server, append(cert.Args(client), "--tls-port", port)...)
	watcher.Do("sentinel", "monitor", "secure", "127.0.0.1", serverPort, 1)
	exercise(t, with("rediss+sentinel://127.0.0.1:"+port+"/secure", cert.File))

	port = redistest.FreePort(t)
	node := redistest.Start(t, append(cert.Args(client),
		"--tls-port", port, "--tls-cluster", "yes", "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort(t), "--cluster-announce-ip", "127.0.0.1")...)
	node.Do("cluster", "addslotsrange", 0, 16383)
	node.Await("cluster_state:ok", "cluster", "info")
	exercise(t, with("rediss+cluster://127.0.0.1:"+port, cert.File))
}
