package stage

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/internal/rig"
)

const (
	writeEvery = 40 * time.Millisecond
	// Few objects are changing at any time, and each soon stops for good. So most
	// runs meet an event on their key, and no later change hides a lost one.
	changingWidgets, changingConfigs = 12, 4
	// accounts are the groups of the rules' queue. They are few, so that they often reach their limits.
	accounts = 3
)

// writer changes Widgets, and the ConfigMaps that they refer to, one write at a time.
type writer struct {
	api      dynamic.Interface
	random   *rand.Rand
	record   func(check.Change)
	attempts *attempts
	writes   int
	// widgets and configs are those that may still change.
	widgets, configs []string
	// referrers holds the keys of the Widgets that refer to each of configs.
	referrers map[string][]string
}

func newWriter(config *rest.Config, seed uint64, record func(check.Change)) (*writer, error) {
	tries := &attempts{}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		tries.next = next
		return tries
	})
	api, err := dynamic.NewForConfig(config)
	return &writer{api: api, attempts: tries, random: rand.New(rand.NewPCG(seed, 1)), record: record, referrers: map[string][]string{}}, err
}

// write makes n changes at a steady pace.
func (w *writer) write(ctx context.Context, n int) error {
	for range n {
		next := time.Now().Add(writeEvery)
		w.writes++
		if err := w.step(ctx); err != nil {
			return err
		}
		if err := sleep(ctx, time.Until(next)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) step(ctx context.Context) error {
	switch {
	case len(w.configs) == 0 || w.writes%5 == 0:
		return w.changeConfig(ctx)
	case len(w.widgets) < changingWidgets:
		name := fmt.Sprintf("widget-%d", w.writes)
		w.widgets = append(w.widgets, name)
		return w.send(ctx, check.Change{Op: check.Create, Object: name, Keys: keysOf(name)}, rig.Widget, check.Create, w.refer(name))
	}
	i := w.random.IntN(len(w.widgets))
	name, op, content := w.widgets[i], check.Edit, map[string]any{}
	switch roll := w.random.IntN(100); {
	case roll < 22:
		op = check.Delete
		w.forget(name)
		w.widgets = slices.Delete(w.widgets, i, i+1)
	case roll < 37:
		// This is its last edit, but it still refers to its ConfigMap.
		w.widgets = slices.Delete(w.widgets, i, i+1)
	case roll < 60:
		content = w.refer(name)
	}
	return w.send(ctx, check.Change{Op: op, Object: name, Keys: keysOf(name)}, rig.Widget, op, content)
}

func (w *writer) changeConfig(ctx context.Context) error {
	if len(w.configs) < changingConfigs {
		name := fmt.Sprintf("config-%d", w.writes)
		w.configs = append(w.configs, name)
		return w.send(ctx, check.Change{Op: check.EditReferenced, Object: name}, rig.ConfigMap, check.Create, map[string]any{})
	}
	i := w.random.IntN(len(w.configs))
	name, op := w.configs[i], check.Edit
	c := check.Change{Op: check.EditReferenced, Object: name, Keys: slices.Clone(w.referrers[name])}
	if roll := w.random.IntN(100); roll < 30 {
		w.configs = slices.Delete(w.configs, i, i+1)
		delete(w.referrers, name)
		if roll < 15 {
			op = check.Delete
		}
	}
	return w.send(ctx, c, rig.ConfigMap, op, map[string]any{})
}

func keysOf(widget string) []string { return []string{namespace + "/" + widget} }

// refer returns a spec that points a Widget at one of configs, and may move it to another account.
func (w *writer) refer(widget string) map[string]any {
	w.forget(widget)
	config := w.configs[w.random.IntN(len(w.configs))]
	w.referrers[config] = append(w.referrers[config], keysOf(widget)...)
	return map[string]any{"config": config, "account": fmt.Sprint("account-", w.writes%accounts)}
}

func (w *writer) forget(widget string) {
	for config, keys := range w.referrers {
		w.referrers[config] = slices.DeleteFunc(keys, func(key string) bool { return key == keysOf(widget)[0] })
	}
}

// send repeats a request until it is known to have been made, and records the change.
// A repeat changes nothing more.
func (w *writer) send(ctx context.Context, c check.Change, kind rig.Kind, verb check.Op, content map[string]any) error {
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	content["write"] = strconv.Itoa(w.writes)
	if verb != check.Delete {
		c.Content = strconv.Itoa(w.writes)
	}
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": kind.APIVersion, "kind": kind.Kind, kind.Content: content}}
	object.SetName(c.Object)
	resource := schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupVersion().WithResource(kind.Resource)
	c.Refers, _ = content["config"].(string)
	c.Sent, w.attempts.earliest = time.Now(), time.Time{}
	for {
		version, err := request(ctx, w.api.Resource(resource).Namespace(namespace), verb, object)
		if err == nil {
			c.Version = version
			if w.attempts.earliest.After(c.Sent) {
				c.Sent = w.attempts.earliest
			}
			w.record(c)
			return nil
		}
		if sleep(ctx, pollEvery) != nil {
			return fmt.Errorf("%s %s: %w", verb, c.Object, err)
		}
	}
}

// request returns the object's new version, or 0 if that is not known.
func request(ctx context.Context, api dynamic.ResourceInterface, verb check.Op, object *unstructured.Unstructured) (uint64, error) {
	patch, err := object.MarshalJSON()
	if err != nil {
		return 0, err
	}
	switch verb {
	case check.Create:
		if object, err = api.Create(ctx, object, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			return 0, nil
		}
	case check.Delete:
		// A server that is starting also says "not found", of the whole kind.
		if err = api.Delete(ctx, object.GetName(), metav1.DeleteOptions{}); apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
			return 0, nil
		}
		return 0, err
	default:
		object, err = api.Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(object.GetResourceVersion(), 10, 64)
}
