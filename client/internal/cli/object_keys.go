package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/util/validation"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// clusterScoped has Kubernetes' own kinds whose objects have no namespace, by API group.
// The API does not tell a kind's scope, so any other kind may have either.
var clusterScoped = map[string][]string{
	"": {"Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
}

// keyKind is the kind of object that a queue's keys name: the `for` of its spec.
type keyKind struct {
	group, name string
	// namespaces is empty if the queue watches them all.
	namespaces []string
	// freeKeys is true if an expression or a worker may compute keys. Any text may then be a key.
	freeKeys bool
}

// keyKindOf returns nil for a queue without `for`, and for one that the user may not view. Only an
// outage is an error: the call that sends the keys reports any other.
func (a *app) keyKindOf(ctx context.Context, queue string) (*keyKind, error) {
	resp, err := call(ctx, a, a.operator.GetQueue, &reconqv1.GetQueueRequest{Queue: queue})
	if isOutage(err) {
		return nil, err
	}
	return keyKindIn(resp.GetQueue().GetSpec()), nil
}

func keyKindIn(spec *structpb.Struct) *keyKind {
	source := spec.GetFields()["for"].GetStructValue().GetFields()
	if source == nil {
		return nil
	}
	k := &keyKind{name: source["kind"].GetStringValue(), freeKeys: spec.GetFields()["shareObjects"].GetBoolValue()}
	if group, _, ok := strings.Cut(source["apiVersion"].GetStringValue(), "/"); ok {
		k.group = group
	}
	for _, namespace := range source["namespaces"].GetListValue().GetValues() {
		k.namespaces = append(k.namespaces, namespace.GetStringValue())
	}
	for _, watch := range spec.GetFields()["watches"].GetListValue().GetValues() {
		mapping := watch.GetStructValue().GetFields()["map"].GetStructValue().GetFields()
		k.freeKeys = k.freeKeys || mapping["keys"] != nil
	}
	return k
}

// resource is the kind as kubectl takes it, and as `kubectl get -o name` puts it before each name.
func (k *keyKind) resource() string {
	return strings.TrimSuffix(strings.ToLower(k.name)+"."+k.group, ".")
}

func (k *keyKind) isClusterScoped() bool { return slices.Contains(clusterScoped[k.group], k.name) }

// hasFreeNames reports whether the kind's names need not be DNS names, as "system:node" is not.
func (k *keyKind) hasFreeNames() bool {
	return k.group == "rbac.authorization.k8s.io" || k.group == "certificates.k8s.io" || k.name == "IPAddress" || k.name == "Event"
}

// advice gives a command that prints the kind's keys, whichever scope it has.
func (k *keyKind) advice() string {
	const template = `{{range .items}}{{with .metadata.namespace}}{{.}}/{{end}}{{println .metadata.name}}{{end}}`
	return fmt.Sprintf("to list the keys: kubectl get %s -A -o go-template=%s", shellWord(k.resource()), shellWord(template))
}

// columnGap is the least that kubectl puts between two columns.
const columnGap = "   "

// fault says why a line does not look like the key of an object of this kind, or returns nil. isListing is
// true if the line is certainly other kubectl output, and so cannot be meant as a key.
func (k *keyKind) fault(line string) (isListing bool, why error) {
	prefix, name, hasSlash := strings.Cut(line, "/")
	if !hasSlash {
		name = line
	}
	switch {
	case line == "{" || line == "---" || strings.HasPrefix(line, "apiVersion: "):
		return true, errors.New("starts a YAML or JSON document")
	case line == "NAME" || strings.Contains(line, columnGap):
		return true, errors.New("is a line of a table, which only enqueue reads, and only under a header that starts with NAMESPACE and NAME")
	case strings.Contains(line, " "):
		return !k.freeKeys && !k.hasFreeNames(), errors.New("has spaces, as several names on one line do")
	case hasSlash && strings.Contains(prefix, "."):
		return !k.freeKeys || prefix == k.resource(), errors.New("starts with a kind, as in 'kubectl get -o name', in place of a namespace")
	case hasSlash && k.isClusterScoped():
		return false, fmt.Errorf("has a slash, but the key of a cluster-scoped %s is its name alone", k.name)
	case !hasSlash && !k.isClusterScoped():
		return false, fmt.Errorf("has no namespace, and the key of a namespaced %s is NAMESPACE/NAME", k.name)
	case hasSlash && !isDNSName(prefix, validation.DNS1123LabelMaxLength):
		return false, errors.New("does not start with the name of a namespace")
	case name == "" || strings.Contains(name, "/") || !k.hasFreeNames() && !isDNSName(name, validation.DNS1123SubdomainMaxLength):
		return false, errors.New("does not end with the name of an object")
	}
	return false, nil
}

// isDNSName checks only the length and the characters, which is quick enough for millions of keys.
func isDNSName(name string, longest int) bool {
	isOther := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' }
	return name != "" && len(name) <= longest && !strings.ContainsFunc(name, isOther)
}

// doubts says, as a warning, which of the lines do not look like such objects' keys. It is empty if all do.
func (k *keyKind) doubts(lines []string) string {
	if k == nil || len(lines) == 0 {
		return ""
	}
	var first string
	doubtful, afterKind := 0, 0
	kindPrefix := k.resource() + "/"
	for _, line := range lines {
		if _, why := k.fault(line); why != nil {
			if doubtful++; doubtful == 1 {
				first = fmt.Sprintf("%q %v", brief(line), why)
			}
		} else if strings.HasPrefix(line, kindPrefix) {
			afterKind++
		}
	}
	// "service/web" may be the key of a Service in the namespace "service".
	if afterKind == len(lines) && !slices.Contains(k.namespaces, k.resource()) {
		doubtful, first = afterKind, fmt.Sprintf("%q is read as in the namespace %q, but 'kubectl get -o name' puts the kind there", brief(lines[0]), k.resource())
	}
	if doubtful == 0 {
		return ""
	}
	return fmt.Sprintf("Warning: %s of standard input may name no %s: %s; %s", count(doubtful, "line"), k.name, first, k.advice())
}
