package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/integration/internal/testenv"
)

const (
	peerName = "controller-runtime"
	// objectNamespace holds the objects that a measure makes.
	objectNamespace = corev1.NamespaceDefault
	// configMapSpec leaves out the ConfigMaps that the API server writes by itself.
	configMapSpec = "for: {apiVersion: v1, kind: ConfigMap, fieldSelector: metadata.namespace=" + objectNamespace + "}"
)

// kubeCluster is an API server and a client of it.
type kubeCluster struct {
	kubeconfig string
	kubernetes.Interface
}

func (l *lab) startCluster(ctx context.Context) (*kubeCluster, error) {
	server, err := testenv.StartCluster(ctx)
	if err != nil {
		return nil, err
	}
	l.onClose(func() { _ = server.Stop() })
	config := rest.CopyConfig(server.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	clients, err := kubernetes.NewForConfig(config)
	return &kubeCluster{server.KubeconfigPath, clients}, err
}

// createEach calls create for 0 to n-1, several at a time.
func createEach(ctx context.Context, n int, create func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return create(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// clusterOfConfigMaps runs a cluster with n ConfigMaps in objectNamespace.
func (l *lab) clusterOfConfigMaps(ctx context.Context, n int) (*kubeCluster, error) {
	c, err := l.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	return c, createEach(ctx, n, func(ctx context.Context, i int) error {
		_, err := c.CoreV1().ConfigMaps(objectNamespace).Create(ctx, configMap(i), metav1.CreateOptions{})
		return err
	})
}

// configMap returns ConfigMap i, with data that it never had before.
func configMap(i int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: objectNamespace, Name: fmt.Sprintf("settings-%05d", i)},
		Data:       map[string]string{"stamp": strconv.FormatInt(time.Now().UnixNano(), 10)},
	}
}

// edit returns the key of ConfigMap i, and a function that changes it in one request.
func (c *kubeCluster) edit(ctx context.Context, i int) (key string, write func() error) {
	edited := configMap(i)
	return objectNamespace + "/" + edited.Name, func() error {
		_, err := c.CoreV1().ConfigMaps(objectNamespace).Update(ctx, edited, metav1.UpdateOptions{})
		return err
	}
}
