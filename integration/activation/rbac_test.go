package activation

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func rbac(t *testing.T, manifests string, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "queues.yaml")
	write(t, path, manifests)
	out, _ := run(t, testenv.Reconqd, append([]string{"rbac", "--config", path}, args...)...)
	return out
}

func write(t *testing.T, path, text string) {
	t.Helper()
	rig.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

// rulesIn returns each rule of some Roles and ClusterRoles as a line, sorted.
func rulesIn(t *testing.T, documents string) (lines []string) {
	t.Helper()
	for _, role := range decode[rbacv1.Role](t, documents) {
		for _, p := range role.Rules {
			lines = append(lines, ruleLine(role.Namespace, strings.Join(p.APIGroups, ","), strings.Join(slices.Concat(p.Resources, p.ResourceNames), "/")))
			rig.Equal(t, "verbs", p.Verbs, []string{"list", "watch"})
		}
	}
	slices.Sort(lines)
	return lines
}

func ruleLine(namespace, group, resource string) string {
	return fmt.Sprintf("%s of group %q in namespace %q", resource, group, namespace)
}

func TestThePrintedRightsAreEnoughAndTheLeast(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	ns, user := r.Namespace, newUser(t, r)
	widgets, maps, gadgets := r.Objects(rig.Widget), r.Objects(rig.ConfigMap), newCRD(t, r)
	secrets := r.Objects(rig.Kind{APIVersion: "v1", Kind: "Secret", Resource: "secrets", Content: "stringData"})
	accounts := r.Objects(rig.Kind{APIVersion: "v1", Kind: "ServiceAccount", Resource: "serviceaccounts"})
	gadgets.install()
	maps.Create("gate")
	manifests := rig.Manifest("q", "for: "+widgets.Source(), requires(rig.ConfigMap, ns, "gate", "!has(object.data)"), "watches:",
		"- "+watchOf(accounts, "map: {owner: {}, via: [{apiVersion: "+gadgets.Kind.APIVersion+", kind: Gadget}, {apiVersion: apps/v1, kind: ReplicaSet}]}"),
		"- {apiVersion: v1, kind: Secret, "+byAnnotation+"}",
		"- {apiVersion: v1, kind: Namespace, namespaces: ["+ns+"], "+byAnnotation+"}")
	args := []string{"--service-account", ns + "/broker", "--role-name", ns}
	printed := rbac(t, manifests, append(args, "--kubeconfig", r.Cluster.KubeconfigPath)...)
	want := []string{
		ruleLine(ns, "", "configmaps/gate"), ruleLine(ns, gadgets.group, "gadgets"), ruleLine("", "", "namespaces"), ruleLine(ns, "apps", "replicasets"),
		ruleLine("", "", "secrets"), ruleLine(ns, "", "serviceaccounts"), ruleLine(ns, "test.reconq.dev", "widgets"),
	}
	rig.Equal(t, "rules", rulesIn(t, printed), want)
	rig.Equal(t, "rules without a cluster", rulesIn(t, rbac(t, manifests, args...)), want)
	apply(t, r, printed)

	b := r.StartBroker(manifests, "--kubeconfig", user.KubeconfigPath)
	q := r.Queue("q", b)
	worker := q.Work(rig.Ack)
	q.WaitEnd(widgets.Create("own"), 1)
	createOwned(gadgets.Objects, "middle", rig.Widget, "owner")
	q.WaitEnd(widgets.Key("owner"), 1)
	createOwned(accounts, "leaf", gadgets.Kind, "middle")
	secrets.Create("s")
	pointAt(secrets, "s", "by-secret")
	apply(t, r, "{apiVersion: v1, kind: Namespace, metadata: {name: "+ns+", annotations: {target: "+ns+"/by-namespace}}}")
	q.WaitEnd(widgets.Key("owner"), 2)
	ranSince(t, q, time.Time{}, widgets.Key("by-secret"), widgets.Key("by-namespace"))
	worker.Stop()

	for _, role := range decode[rbacv1.Role](t, printed) {
		for i, rule := range role.Rules {
			without := func(verb string, rest ...rbacv1.PolicyRule) {
				b.Stop()
				less := role.DeepCopy()
				less.Rules = slices.Replace(less.Rules, i, i+1, rest...)
				document, err := yaml.Marshal(less)
				rig.Must(t, err)
				apply(t, r, printed)
				apply(t, r, string(document))
				waitDenied(t, user, role.Namespace, rule, verb)
				b.Start()
				refusal := fmt.Sprintf("cannot %s resource %q", verb, rule.Resources[0])
				r.Queue("q", b).WaitInfo("pending because the broker "+refusal, func(info *pb.Queue) bool {
					status := info.GetStatus()
					return status.GetState() == pending && status.GetReason() == "Forbidden" && strings.Contains(status.GetMessage(), refusal)
				})
			}
			without("list")
			if rule.Resources[0] == "widgets" {
				for verb, kept := range map[string]string{"list": "watch", "watch": "list"} {
					rule.Verbs = []string{kept}
					without(verb, rule)
				}
			}
		}
	}
}

// waitDenied waits for the API server to act on a changed role.
func waitDenied(t *testing.T, user *testenv.User, namespace string, rule rbacv1.PolicyRule, verb string) {
	t.Helper()
	reviews := kubernetes.NewForConfigOrDie(user.Config).AuthorizationV1().SelfSubjectAccessReviews()
	asked := &authorizationv1.ResourceAttributes{
		Namespace: namespace, Verb: verb, Group: rule.APIGroups[0], Resource: rule.Resources[0], Name: strings.Join(rule.ResourceNames, ""),
	}
	rig.Eventually(t, func(ctx context.Context) error {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
		review, err := reviews.Create(ctx, review, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed {
			err = fmt.Errorf("still allowed: %v", asked)
		}
		return err
	})
}

func TestRightsForEveryBuiltInKindNeedNoCluster(t *testing.T) {
	t.Parallel()
	r := ownCluster(t, "--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true")
	_, lists, err := r.Kube.Discovery().ServerGroupsAndResources()
	rig.Must(t, err)

	var manifests strings.Builder
	var want []string
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		rig.Must(t, err)
		for _, resource := range list.APIResources {
			if !slices.Contains(resource.Verbs, "list") {
				continue
			}
			// A namespace for each kind keeps one's mistake from hiding behind another.
			namespace := fmt.Sprintf("kind-%d", len(want))
			manifests.WriteString(rig.Manifest(namespace, fmt.Sprintf("for: {apiVersion: %s, kind: %s, namespaces: [%s]}", version, resource.Kind, namespace)))
			if !resource.Namespaced {
				namespace = ""
			}
			want = append(want, ruleLine(namespace, version.Group, resource.Name))
		}
	}
	t.Logf("the API server can list %d kinds, counting each version", len(want))
	slices.Sort(want)
	printed := rbac(t, manifests.String())
	rig.Equal(t, "rules", rulesIn(t, printed), slices.Compact(want))
	rig.Mentions(t, "the output", printed, "- pods\n", "- endpoints\n", "- nodes\n")
	rig.Equal(t, "the output has a comment about a guess", strings.Contains(printed, "#"), false)
}
