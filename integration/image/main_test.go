package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func TestImage(t *testing.T) {
	const tagName = "registry.example.com/team/reconq:1.2"
	var tarballs [2][]byte
	out := filepath.Join(t.TempDir(), "image.tar")
	for i := range tarballs {
		if err := build(t.Context(), ".", []string{"./testdata/whoami"}, tagName, "amd64", out); err != nil {
			t.Fatal(err)
		}
		tarballs[i] = must(os.ReadFile(out))(t)
	}
	if !bytes.Equal(tarballs[0], tarballs[1]) {
		t.Error("two builds of the same source differ")
	}

	tag := must(name.NewTag(tagName))(t)
	image := must(tarball.ImageFromPath(out, &tag))(t)
	config := must(image.ConfigFile())(t)
	want := v1.Config{User: "65532:65532", Env: []string{"PATH=/usr/local/bin"}, Cmd: []string{"whoami"}}
	if diff := cmp.Diff(want, config.Config); diff != "" || config.Platform().String() != "linux/amd64" {
		t.Errorf("the platform is %s, and the configuration (-want +got):\n%s", config.Platform(), diff)
	}

	files := readFiles(t, image)
	if len(files) != 2 {
		t.Errorf("the image has %d files, want the program and the CAs", len(files))
	}
	if !x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("the image has no CAs where Go looks for them")
	}
	program := must(elf.NewFile(bytes.NewReader(files["usr/local/bin/whoami"])))(t)
	if program.Machine != elf.EM_X86_64 {
		t.Errorf("the program is for %v", program.Machine)
	}
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("the program is not static: it has %v", segment.Type)
		}
	}
}

// readFiles returns the image's files, and checks that its user can use but not change them.
func readFiles(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	archive := mutate.Extract(image)
	defer archive.Close()
	files := map[string][]byte{}
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		header = must(header, err)(t)
		wantMode := int64(0o555)
		if strings.HasSuffix(header.Name, ".crt") {
			wantMode = 0o444
		}
		if header.Mode != wantMode || header.Uid != 0 {
			t.Errorf("%s has mode %o and owner %d, want %o and root", header.Name, header.Mode, header.Uid, wantMode)
		}
		if header.Typeflag == tar.TypeReg {
			files[header.Name] = must(io.ReadAll(r))(t)
		}
	}
}

func TestCommandsExist(t *testing.T) {
	for _, dir := range commands {
		if _, err := os.Stat(filepath.Join("..", "..", dir, "main.go")); err != nil {
			t.Error(err)
		}
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range []struct{ tag, arch, want string }{
		{"Not A Name", "amd64", "the image's name"},
		{"reconq:dev", "x86", "linux/x86"},
	} {
		err := build(t.Context(), ".", []string{"./testdata/whoami"}, c.tag, c.arch, filepath.Join(t.TempDir(), "image.tar"))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("building %q for %s gives %v, want an error with %q", c.tag, c.arch, err, c.want)
		}
	}
}
