package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

const (
	// audience is the brokers' own, so the API server refuses a token that was made for them.
	audience = "reconq"
	// tokenLifetime is also how long one stream can last, since it ends with its token.
	tokenLifetime = time.Hour
)

// tokenSource returns a current bearer token.
type tokenSource func(context.Context) (string, error)

// requestToken asks for a token of the install's account, and says how long it will last.
func (b *Brokers) requestToken(ctx context.Context) (string, time.Duration, error) {
	request := &authenticationv1.TokenRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: authenticationv1.SchemeGroupVersion.String(), Kind: "TokenRequest"},
		Spec:     authenticationv1.TokenRequestSpec{Audiences: []string{audience}, ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}
	body, err := json.Marshal(request)
	if err != nil {
		return "", 0, err
	}
	err = b.cluster.api.Post().Namespace(b.install.namespace).Resource("serviceaccounts").Name(b.install.account).SubResource("token").
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Into(request)
	if err != nil {
		return "", 0, b.cluster.failed("get a token of the ServiceAccount "+b.install.account, err)
	}
	return request.Status.Token, time.Duration(ptr.Deref(request.Spec.ExpirationSeconds, 0)) * time.Second, nil
}

// renewing caches each token for half of its lifetime, and then requests a new one.
func renewing(request func(context.Context) (string, time.Duration, error)) tokenSource {
	var mu sync.Mutex
	var token string
	var renewAt time.Time
	return func(ctx context.Context) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		// Round drops the monotonic clock, which stands still while a laptop sleeps.
		if now := time.Now().Round(0); !now.Before(renewAt) {
			fresh, lifetime, err := request(ctx)
			if err != nil {
				return "", err
			}
			token, renewAt = fresh, now.Add(lifetime/2)
		}
		return token, nil
	}
}

// ownTokens returns the source of the tokens that the user sends to the API server. It returns nil if the
// user has only a certificate, or impersonates someone else, which a token cannot express.
//
// client-go exposes a token only by adding it to a request. So each call builds a request that is never
// sent, and client-go rereads the token's file or reruns its plugin when necessary.
func (c *cluster) ownTokens() (tokenSource, error) {
	transport, err := rest.HTTPWrappersForConfig(c.config, echo{})
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	source := func(ctx context.Context) (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		if err != nil {
			return "", err
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return "", fmt.Errorf("cannot sign in to the context %q: %w", c.context, err)
		}
		defer response.Body.Close()
		if token, ok := strings.CutPrefix(response.Header.Get("Authorization"), "Bearer "); ok {
			return token, nil
		}
		return "", nil
	}
	token, err := source(context.Background())
	if token == "" || c.config.Impersonate.UserName != "" {
		return nil, err
	}
	return source, nil
}

// echo answers a request with its own headers, and sends nothing.
type echo struct{}

func (echo) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: r.Header, Body: http.NoBody}, nil
}
