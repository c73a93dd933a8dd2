package redisstore

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/reconq/reconq/broker/internal/redistest"
)

const password = "s3cret"

func TestUnreachableServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", password)
	s := open(t, "redis://:"+password+"@"+server.Addr, "")
	q := configured(t, s)
	server.Stop()

	// The context has no deadline: the calls must give up by themselves.
	errs := callEach(context.Background(), q)
	errs["Ping"] = s.Ping(context.Background())
	for method, err := range errs {
		if text := fmt.Sprint(err); !strings.Contains(text, server.Addr) || !strings.Contains(text, "refused") || strings.Contains(text, password) {
			t.Errorf("%s: got error %v; want the address and the cause, without the password", method, err)
		}
	}

	server.Restart()
	for s.Ping(t.Context()) != nil {
		check(t, t.Context().Err())
	}
	add(t, q, "a")
	take(t, q, "a")
}

func TestWrongPassword(t *testing.T) {
	t.Parallel()
	s := open(t, "redis://:"+password+"@"+redistest.Start(t, "--requirepass", "other").Addr, "")
	if text := fmt.Sprint(s.Ping(t.Context())); !strings.Contains(text, "WRONGPASS") || strings.Contains(text, password) {
		t.Errorf("got error %s", text)
	}
}

func TestOpenRefusesBadOptions(t *testing.T) {
	t.Parallel()
	addr := redistest.Start(t).Addr
	for _, c := range []struct{ url, prefix, want string }{
		{"redis://" + addr, "a{b}", "braces"},
		{"", "", "Redis URL"},
		{"http://:" + password + "@" + addr, "", "scheme"},
		{"redis://:" + password + "%zz@" + addr, "", "malformed"},
		{"redis://:" + password + "@" + addr + "/db", "", "database"},
		{"redis://:" + password + "@" + addr + "?colour=red", "", "colour"},
		// A password that was not escaped ends up in other parts of the URL.
		{"redis://" + addr + "/" + password + "@" + addr, "", "Redis URL"},
		{"redis://" + addr + "?" + password + "@" + addr, "", "Redis URL"},
		{"redis://" + addr + "#" + password + "@" + addr, "", "percent-encode"},
		{password + ":x@" + addr, "", "Redis URL"},
	} {
		s, err := Open(Options{URL: c.url, Prefix: c.prefix})
		if err == nil {
			check(t, s.Close())
		}
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, password) {
			t.Errorf("%s: got error %v; want %q, without the password", c.url, err, c.want)
		}
	}
}
