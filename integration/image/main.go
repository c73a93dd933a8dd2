// Command image builds reconq's container image as a tarball for `docker load`.
// It needs neither a container engine nor a registry. Run it in integration/.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// commands are the image's programs, from the repository's root. The first is what it runs by default.
var commands = []string{"./server/cmd/reconqd", "./client/cmd/reconq"}

func main() {
	tag := flag.String("tag", "reconq:dev", "the image's `name`")
	arch := flag.String("arch", runtime.GOARCH, "the nodes' `architecture`, as GOARCH")
	out := flag.String("out", "reconq.tar", "the `file` to write")
	flag.Parse()

	if err := build(context.Background(), "..", commands, *tag, *arch, *out); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func build(ctx context.Context, module string, packages []string, tagName, arch, out string) error {
	tag, err := name.NewTag(tagName)
	if err != nil {
		return fmt.Errorf("the image's name: %w", err)
	}
	dir, err := os.MkdirTemp("", "reconq-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	programs, err := compile(ctx, module, packages, arch, dir)
	if err != nil {
		return err
	}
	image, err := assemble(programs, arch)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(out, tag, image)
}

// compile builds static Linux programs into dir, and returns their paths.
func compile(ctx context.Context, module string, packages []string, arch, dir string) ([]string, error) {
	args := append([]string{"build", "-trimpath", "-ldflags=-s -w", "-o", dir}, packages...)
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = module
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("go build: %w\n%s", err, output)
	}
	var programs []string
	for _, p := range packages {
		programs = append(programs, filepath.Join(dir, filepath.Base(p)))
	}
	return programs, nil
}
