package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
)

const kubeconfigFormat = `apiVersion: v1
kind: Config
current-context: stand-in
contexts: [{name: stand-in, context: {cluster: stand-in}}]
clusters: [{name: stand-in, cluster: {server: %q}}]
`

// clusterAnswers is a cluster with one ConfigMap, shop/done, which never changes.
var clusterAnswers = map[string]string{
	"/api/v1": `{"kind": "APIResourceList", "groupVersion": "v1", "resources": [
		{"name": "configmaps", "kind": "ConfigMap", "namespaced": true, "verbs": ["get", "list", "watch"]}]}`,
	"/api/v1/configmaps": `{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"resourceVersion": "1"}, "items": [
		{"metadata": {"namespace": "shop", "name": "done", "uid": "1", "resourceVersion": "1"}}]}`,
}

// startCluster serves as much of an API server as a queue needs to have an active
// watch, and writes a kubeconfig file for it.
func startCluster(kubeconfig string) (*httptest.Server, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, ok := clusterAnswers[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		_, _ = fmt.Fprint(w, answer)
	}))
	if err := os.WriteFile(kubeconfig, fmt.Appendf(nil, kubeconfigFormat, server.URL), 0o600); err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}
