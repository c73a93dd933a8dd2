package activation

import (
	"fmt"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
)

// requirement follows one object under spec.requires.
type requirement struct {
	manifest.Requirement
	kind  *Kind
	check *expr.Condition

	sub    cache.Reader
	listed bool
	// unmet is why the object, as last seen, fails the requirement. It is Active if the object meets it.
	unmet    Status
	failures int
}

func newRequirement(needed manifest.Requirement, k *Kind) (r *requirement, err error) {
	r = &requirement{Requirement: needed, kind: k}
	if needed.When != "" {
		r.check, err = expr.CompileCheck(needed.When)
	}
	return r, err
}

func (r *requirement) subscribe(c KindFinder, resource cluster.Resource) {
	if resource.Namespaced && r.Namespace == "" {
		r.unmet = Status{"RequirementUnmet", fmt.Sprintf("%s is a namespaced kind, so the requirement needs a namespace", r.Kind)}
		return
	}
	scope := cache.Scope{Resource: resource, Namespace: r.Namespace, FieldSelector: fields.OneTermEqualSelector("metadata.name", r.Name).String()}
	r.sub = c.Subscribe(scope, cache.SubscribeOptions{Full: r.check != nil && !r.check.MetadataOnly()})
}

func (r *requirement) close() {
	if r.sub != nil {
		r.sub.Close()
	}
	r.sub, r.listed, r.unmet = nil, false, Active
}

// read checks the object's latest state.
func (r *requirement) read() {
	for r.sub != nil {
		u, ok := r.sub.Next(queue.BatchSize)
		switch {
		case !ok:
			return
		case u.Listed && len(u.Objects) > 0:
			r.see(u.Objects[0])
		case u.Listed:
			r.see(nil)
		case len(u.Changes) > 0:
			r.see(u.Changes[len(u.Changes)-1].New)
		}
	}
}

func (r *requirement) see(o *cache.Object) {
	r.listed, r.unmet = true, Active
	if o == nil {
		r.unmet = Status{"RequirementUnmet", "it does not exist"}
	} else if r.check != nil {
		if passes, err := r.check.Eval(o.Body(), nil); err != nil {
			r.failures++
			r.unmet = Status{"RequirementFailed", fmt.Sprintf("its check failed (failure %d): %v", r.failures, err)}
		} else if !passes {
			r.unmet = Status{"RequirementUnmet", fmt.Sprintf("it does not pass %q", r.When)}
		}
	}
}

// obstacle returns why the requirement holds its queue up, if it does.
func (r *requirement) obstacle() Status {
	o := r.kind.obstacle()
	if o == Active && r.sub != nil {
		o = cacheObstacle(r.sub.Status(), r.listed)
	}
	if o == Active {
		o = r.unmet
	}
	if o == Active {
		return o
	}
	name := r.Name
	if r.Namespace != "" {
		name = r.Namespace + "/" + name
	}
	return Status{o.Reason, fmt.Sprintf("required %s %s: %s", r.Kind, name, o.Message)}
}
