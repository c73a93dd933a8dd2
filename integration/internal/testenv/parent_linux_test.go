package testenv_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"testing"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// The test runs itself as the parent of a Redis, and kills that parent.
func TestChildrenDieWithTheirParent(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	if os.Getenv("TESTENV_PARENT") != "" {
		redis, err := testenv.StartRedis(ctx)
		must(t, err)
		fmt.Println("child at", redis.Addr)
		<-ctx.Done()
		return
	}

	parent, err := testenv.StartProcess(testenv.Command{
		Path: os.Args[0],
		Args: []string{"-test.run=^" + t.Name() + "$"},
		Env:  []string{"TESTENV_PARENT=1", "TMPDIR=" + t.TempDir()},
	})
	must(t, err)
	t.Cleanup(parent.Kill)
	match, err := parent.WaitForLog(ctx, regexp.MustCompile(`^child at (.*)`))
	must(t, err)
	dial(t, match[1])

	parent.Kill()
	must(t, testenv.Eventually(ctx, func(context.Context) error {
		if conn, err := net.Dial("tcp", match[1]); err == nil {
			conn.Close()
			return errors.New("the child still takes connections")
		}
		return nil
	}))
}
