package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/internal/kube"
)

func (a *app) addClusterFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.choice.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: kubectl's)")
	flags.StringVar(&a.choice.Context, "context", "", "`name` of the kubeconfig's context (default: the current one)")
	flags.StringVar(&a.choice.Install, "install", "", "`name` of the install, if the cluster has several")
}

// clusterClient returns a client of the install that the kubeconfig leads to.
func (a *app) clusterClient(ctx context.Context) (*client.Client, error) {
	// client-go would log each closed connection. What matters comes back as an error.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	brokers, err := kube.Find(ctx, a.choice, a.timeout)
	if err != nil {
		return nil, err
	}
	a.brokers, a.server = brokers, brokers.String()
	return client.New("passthrough:///"+brokers.Host(), client.WithLogger(a.log), client.WithDialOptions(
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return brokers.Dial(ctx, kube.GRPC) }),
		// Dial has made the TLS handshake already, in order to try another Pod if it fails.
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithPerRPCCredentials(bearer{brokers}),
		// This is shorter than a call's timeout, so that the call reports why the connection failed.
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: a.timeout * 9 / 10}),
	))
}

// bearer adds the token to each call.
type bearer struct{ brokers *kube.Brokers }

func (b bearer) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, err := b.brokers.Token(ctx)
	if err != nil {
		// With this code a long command tries again.
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// brokerVariables returns the environment variables that point a worker's command at the worker's own brokers.
func (a *app) brokerVariables() []string {
	if a.brokers == nil {
		return []string{variableOf("server") + "=" + a.server}
	}
	contextName, install := a.brokers.Names()
	return []string{
		variableOf("kubeconfig") + "=" + a.choice.Kubeconfig,
		variableOf("context") + "=" + contextName,
		variableOf("install") + "=" + install,
	}
}

// clusterAdvice replaces the advice that would name --server or a TLS flag. Otherwise it returns nil.
func (a *app) clusterAdvice(code codes.Code, message string) error {
	switch code {
	case codes.DeadlineExceeded:
		return fmt.Errorf("no answer from %s in %s; try again, or raise --timeout", a.server, a.timeout)
	case codes.Unavailable:
		if cause, ok := dialFailure(message); ok {
			return errors.New(cause)
		}
		for _, sign := range []string{"error reading from server", "connection error", "transport is closing"} {
			if strings.Contains(message, sign) {
				return fmt.Errorf("the forwarded connection to %s broke, as when a broker or the API server restarts; try again", a.server)
			}
		}
	case codes.Unimplemented:
		return fmt.Errorf("%s does not know this call (%s); upgrade its brokers", a.server, message)
	case codes.Unauthenticated:
		return fmt.Errorf("%s does not know you: %s; the brokers must accept the audience reconq, and with cliAccount.ownTokens the API server's: check the chart's extraTokenAudiences", a.server, message)
	case codes.PermissionDenied:
		return fmt.Errorf("%s refused the call: %s; the chart's cliAccount.rights and access give rights", a.server, message)
	}
	return nil
}

// explainOutage prints why a long-running command has lost its broker. It does so only for a connection
// through the kubeconfig, where the user may have to act, for example after losing a right.
func (a *app) explainOutage(err error) {
	if a.brokers != nil {
		_ = say(a.stderr, "Waiting, because %v", err)
	}
}

// dialFailure recovers a dialer's error, which gRPC has quoted in its own.
func dialFailure(message string) (cause string, ok bool) {
	_, rest, _ := strings.Cut(message, "connection error: desc = ")
	quoted, _ := strconv.QuotedPrefix(rest)
	text, _ := strconv.Unquote(quoted)
	return strings.CutPrefix(text, "transport: Error while dialing: ")
}
