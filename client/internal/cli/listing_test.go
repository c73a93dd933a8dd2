package cli

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// oneSpec answers GetQueue with a spec, or with an error's code.
type oneSpec struct {
	reconqv1.OperatorServiceClient
	spec string
	code codes.Code
}

func (s oneSpec) GetQueue(context.Context, *reconqv1.GetQueueRequest, ...grpc.CallOption) (*reconqv1.GetQueueResponse, error) {
	if s.code != codes.OK {
		return nil, status.Error(s.code, "no")
	}
	spec := &structpb.Struct{}
	return &reconqv1.GetQueueResponse{Queue: &reconqv1.Queue{Spec: spec}}, spec.UnmarshalJSON([]byte(s.spec))
}

func TestListingsOnStandardInput(t *testing.T) {
	kind := func(apiVersion, name, rest string) oneSpec {
		return oneSpec{spec: fmt.Sprintf(`{"for": {"apiVersion": %q, "kind": %q}%s}`, apiVersion, name, rest)}
	}
	pods, nodes, deployments := kind("v1", "Pod", ""), kind("v1", "Node", ""), kind("apps/v1", "Deployment", "")
	roles, computed := kind("rbac.authorization.k8s.io/v1", "ClusterRole", ""), kind("v1", "Pod", `, "watches": [{"map": {"keys": "'a b'"}}]`)
	for _, tc := range []struct {
		broker oneSpec
		// Without keys, the message is that of a refusal. Otherwise it is a warning.
		in, keys, message string
	}{
		{pods, "ns/a\npod/b\n", "ns/a|pod/b", ""},
		{pods, "\ufeffNAMESPACE   NAME   AGE\r\nns          a      1s\r\nNAMESPACE   NAME\r\nother       b\r\n", "ns/a|other/b", ""},
		{nodes, "NAME   STATUS\nn1     Ready\n", "n1", ""},
		{nodes, "NAMESPACE   NAME\n<none>      n1\n", "n1", ""},
		{nodes, "node/n1\nn2\n", "n1|n2", ""},
		{roles, "system:node\n", "system:node", ""},
		{oneSpec{spec: `{"for": {"apiVersion": "v1", "kind": "Service", "namespaces": ["service"]}}`}, "service/a\n", "service/a", ""},
		{oneSpec{spec: `{}`}, "NAMESPACE   NAME\na b\n", "NAMESPACE   NAME|a b", ""},
		{oneSpec{code: codes.PermissionDenied}, "a b\n", "a b", ""},

		{pods, "pod/a\npod/b\n", "pod/a|pod/b", `2 lines of standard input may name no Pod: "pod/a" is read as in the namespace "pod"`},
		{pods, "ns/a\nall\n", "ns/a|all", `1 line of standard input may name no Pod: "all" has no namespace`},
		{pods, "/a\n", "/a", "does not start with the name of a namespace"},
		{pods, "ns/a,\n", "ns/a,", "does not end with the name of an object"},
		{nodes, "ns/a\n", "ns/a", "the key of a cluster-scoped Node is its name alone"},
		{kind("v1", "Node", `, "shareObjects": true`), "node/n1\n", "node/n1", "the key of a cluster-scoped Node is its name alone"},
		{roles, "admin edit", "admin edit", "has spaces"},
		{computed, "a b\n", "a b", "has spaces"},

		{pods, "NAME   READY\na      1/1\n", "", `line 1: "NAME READY" is a line of a table`},
		{pods, "ns/a\nns   b   1/1\n", "", `line 2: "ns b 1/1" is a line of a table`},
		{pods, "NAMESPACE   NAME\nns          service/a\n", "", "has a kind before its name"},
		{pods, "a b", "", "has spaces"},
		{pods, strings.Repeat("a ", 1<<16), "", "longer than 1,024 bytes"},
		{pods, "ns\ta\n", "", "has a control character"},
		{pods, "{\n", "", "starts a YAML or JSON document"},
		{computed, "apiVersion: v1\n", "", "starts a YAML or JSON document"},
		{deployments, "deployment.apps/a\n", "", "in place of a namespace; nothing was sent; to list the keys: kubectl get deployment.apps -A"},
		{oneSpec{code: codes.Unavailable}, "a\n", "", "is unavailable"},
	} {
		var said strings.Builder
		a := &app{operator: tc.broker, stdin: strings.NewReader(tc.in), stderr: &said}
		keys, err := a.keysToEnqueue(t.Context(), "q", []string{"-"})
		if err != nil {
			said.WriteString(err.Error())
		}
		wantText(t, strings.Join(keys, "|"), tc.keys)
		wantsAdvice := tc.message != "" && tc.broker.code == codes.OK
		if got := said.String(); !strings.Contains(got, tc.message) || (got == "") != (tc.message == "") ||
			strings.Contains(got, "to list the keys: kubectl get ") != wantsAdvice || (err != nil) != (tc.keys == "") {
			t.Errorf("%.50q: got the message %q and the error %v, want %q", tc.in, got, err, tc.message)
		}
	}
}

func TestArgumentsAreKeysAsTheyAre(t *testing.T) {
	keys, err := (&app{}).keysToEnqueue(t.Context(), "q", []string{"NAME", "a   b"})
	wantText(t, fmt.Sprintf("%q %v", keys, err), `["NAME" "a   b"] <nil>`)
}
