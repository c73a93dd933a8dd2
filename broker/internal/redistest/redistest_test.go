package redistest_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/reconq/reconq/broker/internal/redistest"
)

// ask returns the first line of the reply to command, or why there is none.
func ask(addr, command string) string {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	fmt.Fprintf(conn, "%s\r\n", command)
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return err.Error()
	}
	return reply
}

func expect(t *testing.T, s *redistest.Server, command, want string) {
	t.Helper()
	if got := ask(s.Addr, command); !strings.Contains(got, want) {
		t.Fatalf("%s: got %q, want %q", command, got, want)
	}
}

func TestRestartLosesWhatIsNotOnDisk(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	expect(t, s, "SET a 1", "+OK")
	s.Stop()
	s.Stop()
	expect(t, s, "PING", "connection refused")
	s.Restart()
	expect(t, s, "EXISTS a", ":0")
}

func TestRestartKeepsWhatIsOnDisk(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	expect(t, s, "SET a 1", "+OK")
	s.Restart()
	expect(t, s, "EXISTS a", ":1")
}

func TestStartWithAPassword(t *testing.T) {
	t.Parallel()
	expect(t, redistest.Start(t, "--requirepass", "secret"), "PING", "-NOAUTH")
}
