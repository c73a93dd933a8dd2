//go:build unix

package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

type brokerKey struct{}

// testBroker is a script's reconqd.
type testBroker struct {
	env     []string
	config  string
	cmd     *exec.Cmd
	address atomic.Pointer[string]
}

func (b *testBroker) start() error {
	cmd := exec.Command(reconqd, "--config", b.config, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	cmd.Env, cmd.SysProcAttr = b.env, ownGroup()
	log, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	b.cmd = cmd
	stuck := time.AfterFunc(patience, func() { signalGroup(cmd.Process, os.Kill) })
	defer stuck.Stop()
	address, err := servingAddress(log)
	if err != nil {
		return err
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	b.address.Store(&address)
	return nil
}

func (b *testBroker) kill() {
	if b.cmd != nil {
		signalGroup(b.cmd.Process, os.Kill)
		_ = b.cmd.Wait()
	}
}

// forward gives one address to a broker and its replacements, as a Service does.
func (b *testBroker) forward(service net.Listener) {
	for {
		in, err := service.Accept()
		if err != nil {
			return
		}
		go func() {
			defer in.Close()
			out, err := net.Dial("tcp", *b.address.Load())
			if err != nil {
				return
			}
			go func() {
				defer out.Close()
				_, _ = io.Copy(out, in)
			}()
			_, _ = io.Copy(in, out)
		}()
	}
}

// replace-broker kills the broker, and starts an empty one behind $SERVICE.
func replaceBroker(ts *testscript.TestScript, _ bool, _ []string) {
	b := ts.Value(brokerKey{}).(*testBroker)
	b.kill()
	ts.Check(b.start())
}

func servingAddress(log io.Reader) (string, error) {
	serving := regexp.MustCompile(`msg=serving .*grpc=(\S+)`)
	var seen strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if m := serving.FindStringSubmatch(lines.Text()); m != nil {
			return m[1], nil
		}
		fmt.Fprintln(&seen, lines.Text())
	}
	return "", errors.New("reconqd did not start:\n" + seen.String())
}
