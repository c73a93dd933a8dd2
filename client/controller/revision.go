package controller

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
)

// defaultRevision returns a hash that identifies this release of the program. token is the bearer token
// that the program sends to the API server.
func defaultRevision(token string) (string, error) {
	executable, err := executableHash()
	if err != nil {
		return "", fmt.Errorf("cannot read the executable to tell its revision; set Options.Revision: %w", err)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %q %q", executable, os.Args[1:], templateOf(podIn(token))))
	return fmt.Sprintf("%x", sum[:8]), nil
}

// indexRevision returns the name under which brokers remember index values. It includes the executable's
// hash, because a user may change an index function and keep the same Options.Revision, and no resync
// would fix the old values.
func indexRevision(revision string) string {
	executable, _ := executableHash() // If the executable cannot be read, the revision alone is used.
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x %q", executable, revision)))
}

var executableHash = sync.OnceValues(func() ([]byte, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Every start waits for this, and an executable can have 100 MB. Two checksums that processors
	// have instructions for give 64 bits, much faster than a cryptographic hash would.
	first, second := crc32.NewIEEE(), crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err = io.Copy(io.MultiWriter(first, second), file)
	return second.Sum(first.Sum(nil)), err
})

// podIn returns the name of the Pod that a service account's token is bound to, or "" for any other token.
// The other ways to learn the name are worse: reading the Pod needs an RBAC rule, and with hostNetwork the
// host name is the node's.
func podIn(token string) string {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct {
		Kubernetes struct{ Pod struct{ Name string } } `json:"kubernetes.io"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	return claims.Kubernetes.Pod.Name
}

// generatedName matches a name that the API server has made by adding five random characters to a
// prefix. It cuts a long prefix to 58 characters first.
var generatedName = regexp.MustCompile(`^(.*-|.{58})[bcdfghjklmnpqrstvwxz2456789]{5}$`)

// templateOf returns the part of a Pod's name that its replicas share. For a Deployment
// that ends with the pod-template-hash.
func templateOf(pod string) string {
	if match := generatedName.FindStringSubmatch(pod); match != nil {
		return match[1]
	}
	return ""
}
