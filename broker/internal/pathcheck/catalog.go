package pathcheck

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cluster"
)

const openAPIPath = "/openapi/v3"

// Catalog reads a cluster's OpenAPI schemas, and keeps those that were asked for. It is safe for concurrent use.
type Catalog struct {
	cluster *cluster.Cluster
	// turn is a lock on the rest, which a caller can give up waiting for.
	turn chan struct{}

	index     openAPIIndex
	indexedAt time.Time
	documents map[string]keptDocument
}

// openAPIIndex lists the documents by path. A document's URL holds a hash of its content.
type openAPIIndex struct {
	Paths map[string]struct {
		URL string `json:"serverRelativeURL"`
	} `json:"paths"`
}

type keptDocument struct {
	url    string
	shapes Shapes
}

// NewCatalog does not call the server.
func NewCatalog(c *cluster.Cluster) *Catalog {
	return &Catalog{cluster: c, turn: make(chan struct{}, 1), documents: map[string]keptDocument{}}
}

// Shapes returns the shapes of those kinds that the cluster has a schema for. It asks the cluster whether
// they have changed unless some caller did within maxAge. With an error it returns the last shapes that it knew.
func (c *Catalog) Shapes(ctx context.Context, kinds []schema.GroupVersionKind, maxAge time.Duration) (_ Shapes, first error) {
	if len(kinds) == 0 {
		return nil, nil
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if time.Since(c.indexedAt) >= maxAge {
		var index openAPIIndex
		if first = c.read(ctx, openAPIPath, &index); first == nil {
			c.index, c.indexedAt = index, time.Now()
		}
	}
	shapes := Shapes{}
	for _, kind := range kinds {
		path := cluster.APIPath(kind.GroupVersion())
		first = cmp.Or(first, c.refresh(ctx, path))
		if shape := c.documents[path].shapes[kind]; shape != nil {
			shapes[kind] = shape
		}
	}
	return shapes, first
}

// refresh reads a document if the index shows that it has changed.
func (c *Catalog) refresh(ctx context.Context, path string) error {
	url := c.index.Paths[path].URL
	if url == "" {
		delete(c.documents, path)
	}
	if url == c.documents[path].url {
		return nil
	}
	var d document
	if err := c.read(ctx, openAPIPath+"/"+path, &d); err != nil {
		return err
	}
	c.documents[path] = keptDocument{url, d.shapes()}
	return nil
}

func (c *Catalog) read(ctx context.Context, path string, into any) error {
	err := c.cluster.Get(ctx, cluster.Request{Path: path}, func(r cluster.Response) error { return json.NewDecoder(r.Body).Decode(into) })
	if err != nil {
		return fmt.Errorf("read the cluster's schemas at %s: %w", path, err)
	}
	return nil
}
