package redistest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Flavor names a server program that `make servers` provides.
type Flavor string

// Default is the server of every test that asks for no other.
const Default Flavor = "default"

// Flavors returns the servers that reconq supports, or those that REDIS_FLAVORS lists.
func Flavors() []Flavor {
	var flavors []Flavor
	for name := range strings.SplitSeq(cmp.Or(os.Getenv("REDIS_FLAVORS"), "redis-7.0,redis-8,valkey"), ",") {
		flavors = append(flavors, Flavor(strings.TrimSpace(name)))
	}
	return flavors
}

func (f Flavor) program() (string, error) {
	if f != Default {
		if path := findTool("server-" + string(f)); path != "" {
			return path, nil
		}
		return "", fmt.Errorf(".tools/bin has no server-%s: run `make servers`, or test on fewer servers, as with REDIS_FLAVORS=default", f)
	}
	if path := findTool("redis-server"); path != "" {
		return path, nil
	}
	if path, err := exec.LookPath("redis-server"); err == nil {
		return path, nil
	}
	return "", errors.New("redis-server is not in .tools/bin or on PATH: run `make servers`")
}

// findTool looks in .tools/bin, in the working directory or one above it.
func findTool(name string) string {
	for dir, err := os.Getwd(); err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, ".tools", "bin", name)); err == nil {
			return path
		}
	}
	return ""
}
