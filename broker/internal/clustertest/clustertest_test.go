package clustertest_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/reconq/reconq/broker/internal/clustertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHistoryEndsOnlyWhenCompacted(t *testing.T) {
	cluster, err := clustertest.Start()
	must(t, err)
	t.Cleanup(cluster.Stop)
	ctx := t.Context()
	configMaps := corev1client.NewForConfigOrDie(cluster.Config).ConfigMaps("default")
	var versions []string
	for _, name := range []string{"a", "b"} {
		created, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(t, err)
		versions = append(versions, created.ResourceVersion)
	}
	beforeB := metav1.ListOptions{ResourceVersion: versions[0], ResourceVersionMatch: metav1.ResourceVersionMatchExact}

	must(t, cluster.Restart())
	list, err := configMaps.List(ctx, beforeB)
	must(t, err)
	if len(list.Items) != 1 {
		t.Fatalf("after a restart, the old version has %d objects, want 1", len(list.Items))
	}

	must(t, cluster.Compact())
	must(t, cluster.Compact())
	if _, err := configMaps.List(ctx, beforeB); !apierrors.IsResourceExpired(err) {
		t.Fatalf("after compaction: got %v, want an expired version", err)
	}
	list, err = configMaps.List(ctx, metav1.ListOptions{})
	must(t, err)
	if len(list.Items) != 2 {
		t.Fatalf("the current version has %d objects, want 2", len(list.Items))
	}

	cluster.Stop()
	if _, err := configMaps.Create(ctx, &corev1.ConfigMap{}, metav1.CreateOptions{}); err == nil || apierrors.IsInvalid(err) {
		t.Errorf("after Stop: got %v, want no answer", err)
	}
	if err := cluster.Restart(); err == nil {
		t.Error("Restart worked after Stop")
	}
}

func TestStartSaysHowToGetTheProgram(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := clustertest.Start(); err == nil || !strings.Contains(err.Error(), "make servers") {
		t.Fatalf("got %v, want advice to run make servers", err)
	}
}
