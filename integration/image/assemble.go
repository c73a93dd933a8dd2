package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"testing/fstest"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binDir    = "usr/local/bin"
	rootsFile = "etc/ssl/certs/ca-certificates.crt"
	// Kubernetes can check runAsNonRoot only against a number.
	user = "65532:65532"
)

// assemble returns an image that holds the programs, the public CAs and nothing else.
func assemble(programs []string, arch string) (v1.Image, error) {
	archive, err := pack(programs)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive)), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: user, Env: []string{"PATH=/" + binDir}, Cmd: []string{filepath.Base(programs[0])}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// pack returns the image's files as a tar archive. Root owns them all, and they
// carry no time, so the same programs give the same image.
func pack(programs []string) ([]byte, error) {
	epoch := time.Unix(0, 0)
	files := fstest.MapFS{rootsFile: {Data: publicRoots(), Mode: 0o444, ModTime: epoch}}
	for _, program := range programs {
		data, err := os.ReadFile(program)
		if err != nil {
			return nil, err
		}
		files[binDir+"/"+filepath.Base(program)] = &fstest.MapFile{Data: data, Mode: 0o555, ModTime: epoch}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.AddFS(files); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return archive.Bytes(), nil
}

// publicRoots returns Mozilla's CAs, for a managed Redis or a trace collector.
// Those that are trusted only in part are left out, since PEM cannot say that.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
