// Package dashboard serves the web dashboard, and passes its calls to the same handlers and interceptors
// that serve gRPC.
package dashboard

import (
	"embed"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc"
)

// prefix starts every path but the page's own. What is under it changes with the page.
const prefix = "/_page/"

// contentPolicy allows the page's own files, and has the browser refuse to turn any
// string into markup or script.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed page/*.html page/*.css page/*.js page/*.svg
var files embed.FS

// Config says how a dashboard is protected.
type Config struct {
	// Interceptor is what every call passes through.
	Interceptor grpc.UnaryServerInterceptor
	// Hosts are the names to answer to, besides IP addresses and those of loopback.
	Hosts []string
	// Certified reports whether the serving certificate is valid for a host name.
	Certified func(host string) bool
	// TakesTokens makes the page ask an unauthenticated user for a token.
	TakesTokens bool
}

// Dashboard is an http.Handler, and a grpc.ServiceRegistrar for OperatorService.
type Dashboard struct {
	config Config
	mux    *http.ServeMux
	routes http.Handler
}

// New returns a dashboard that has no data until a service is registered.
func New(c Config) *Dashboard {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "page/index.html")
	})
	mux.HandleFunc("GET "+prefix+"{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "page/"+r.PathValue("file"))
	})
	return &Dashboard{config: c, mux: mux, routes: http.NewCrossOriginProtection().Handler(mux)}
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if r.ContentLength != 0 {
		// Otherwise net/http would wait for the body of a refused request, in order to reuse the connection.
		h.Set("Connection", "close")
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); !d.answersTo(host) {
		http.Error(w, fmt.Sprintf("%.253q is not a name of this broker; if it is a proxy's, give it to --dashboard-host", host), http.StatusMisdirectedRequest)
		return
	}
	d.routes.ServeHTTP(w, r)
}

// answersTo reports whether host is one of the broker's names. This prevents DNS rebinding, in which a
// site points its own name at the broker's address so that the browser treats both as one origin.
func (d *Dashboard) answersTo(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	host = canonical(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(d.config.Hosts, func(name string) bool { return canonical(name) == host }) ||
		d.config.Certified(host)
}

func canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }
