// Package access decides who a caller is, what it may do, and how much of it.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
)

// Verb is a right on a queue. None implies another.
type Verb string

// The verbs.
const (
	Work       Verb = "work"
	Enqueue    Verb = "enqueue"
	View       Verb = "view"
	Administer Verb = "administer"
	// Read is used only by Certificates. Kubernetes checks the caller's rights to the objects themselves.
	Read Verb = "read"
)

// everyQueue stands for a right on all queues at once.
const everyQueue = ""

// Principal is the identity of a caller.
type Principal struct {
	authenticationv1.UserInfo
	// digest covers all of the UserInfo. It is worked out once for a token, and not for each question.
	digest func() [sha256.Size]byte
}

func newPrincipal(user authenticationv1.UserInfo) *Principal {
	return &Principal{user, sync.OnceValue(func() [sha256.Size]byte {
		encoded, _ := json.Marshal(user) // It holds only strings.
		return sha256.Sum256(encoded)
	})}
}

// question returns the name under which an answer about the caller is remembered.
func (c *Principal) question(parts ...string) string {
	digest := c.digest()
	text := append(make([]byte, 0, 256), digest[:]...)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	digest = sha256.Sum256(text)
	return string(digest[:])
}

// Authority identifies callers and checks their rights. Its errors have a gRPC code.
type Authority interface {
	// Identify reads the credentials in a call's context.
	Identify(ctx context.Context) (*Principal, error)
	Allows(ctx context.Context, caller *Principal, verb Verb, queue string) (bool, error)
	// MayRead says whether the caller may be shown objects through a queue. A definite
	// no has no gRPC code, but wraps broker.ErrDenied.
	MayRead(ctx context.Context, caller *Principal, queue string, objects Objects) error
}

// Open lets everybody do everything. A caller is named after its address.
type Open struct{}

// Identify implements Authority.
func (Open) Identify(ctx context.Context) (*Principal, error) {
	return newPrincipal(authenticationv1.UserInfo{Username: "anonymous@" + hostOf(ctx)}), nil
}

// Allows implements Authority.
func (Open) Allows(context.Context, *Principal, Verb, string) (bool, error) { return true, nil }

// MayRead implements Authority.
func (Open) MayRead(context.Context, *Principal, string, Objects) error { return nil }

// Certificates identifies callers by their client certificates. Each organization in a certificate grants
// a right, written as "reconq:VERB:QUEUE", where the queue may be "*".
type Certificates struct {
	verify   func([]*x509.Certificate) error
	verified *answers[error]
}

// NewCertificates trusts the chains that verify accepts.
func NewCertificates(verify func([]*x509.Certificate) error) *Certificates {
	return &Certificates{verify: verify, verified: newAnswers[error](rightsTTL)}
}

// Identify implements Authority.
func (c *Certificates) Identify(ctx context.Context) (*Principal, error) {
	chain := chainOf(ctx)
	if len(chain) == 0 {
		return nil, status.Error(codes.Unauthenticated, "the call has no client certificate")
	}
	id := sha256.Sum256(chain[0].Raw)
	bad, err := c.verified.get(ctx, string(id[:]), func(context.Context, bool) (error, bool, error) {
		bad := c.verify(chain)
		return bad, bad == nil, nil
	})
	switch {
	case err != nil:
		return nil, err
	case bad != nil:
		return nil, status.Errorf(codes.Unauthenticated, "the client certificate is not trusted: %v", bad)
	case chain[0].Subject.CommonName == "":
		return nil, status.Error(codes.Unauthenticated, "the client certificate has no common name")
	}
	return newPrincipal(authenticationv1.UserInfo{Username: chain[0].Subject.CommonName, Groups: chain[0].Subject.Organization}), nil
}

// Allows implements Authority.
func (*Certificates) Allows(_ context.Context, caller *Principal, verb Verb, queue string) (bool, error) {
	right := "reconq:" + string(verb) + ":"
	return slices.Contains(caller.Groups, right+"*") || queue != everyQueue && slices.Contains(caller.Groups, right+queue), nil
}

// MayRead implements Authority. The right to read covers every object that the brokers can see.
func (c *Certificates) MayRead(ctx context.Context, caller *Principal, queue string, _ Objects) error {
	allowed, err := c.Allows(ctx, caller, Read, queue)
	if err == nil && !allowed {
		err = denial(fmt.Sprintf("%q lacks the right %q on queue %q; add the organization reconq:%s:%s to its certificate",
			caller.Username, Read, queue, Read, queue))
	}
	return err
}

func chainOf(ctx context.Context) []*x509.Certificate {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			return info.State.PeerCertificates
		}
	}
	return nil
}

func tokenOf(ctx context.Context) string {
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "bearer") {
			return strings.TrimSpace(token)
		}
	}
	return ""
}

func hostOf(ctx context.Context) string {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return ""
	}
	host, _, _ := net.SplitHostPort(p.Addr.String())
	return host
}
