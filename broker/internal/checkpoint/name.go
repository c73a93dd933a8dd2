package checkpoint

import (
	"fmt"
	"net/url"

	"github.com/reconq/reconq/broker/internal/rule"
)

// Name names the checkpoint of an input in a namespace, or in all if that is empty, as in
// "apps/v1/Deployment/shop?labels=app%3Dweb". Names are stored, so they must not change. They
// need no discovery, so a broker that has not found a kind can still say that it mapped without it.
func Name(in *rule.Input, namespace string) string {
	name := fmt.Sprintf("%s/%s", in.GVK.GroupVersion(), in.GVK.Kind)
	if namespace != "" {
		name += "/" + namespace
	}
	selectors := url.Values{}
	if in.LabelSelector != "" {
		selectors.Set("labels", in.LabelSelector)
	}
	if in.FieldSelector != "" {
		selectors.Set("fields", in.FieldSelector)
	}
	if len(selectors) > 0 {
		name += "?" + selectors.Encode()
	}
	return name
}

// CountName names the counter of stored batches that replaces the checkpoint of a source whose versions have no
// order. A count that falls shows that the store has lost batches. The counter also tells other brokers not to
// trust the source's versions.
func CountName(name string) string { return name + "#listed" }
