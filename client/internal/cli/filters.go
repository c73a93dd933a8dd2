package cli

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// filters are the flags that choose keys. A key must pass all of them.
type filters struct {
	state             stateFlag
	namespace, search string
	failing           bool
}

func (f *filters) addFlags(flags *pflag.FlagSet) {
	flags.Var(&f.state, "state", "only keys in this state: ready, leased, waiting or parked")
	addNamespaceFlag(flags, &f.namespace)
	flags.StringVar(&f.search, "search", "", "only keys whose name or last error has this `text`, in any case")
}

func (f *filters) addFailingFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&f.failing, "failing", false, "only keys whose last run failed")
}

func addNamespaceFlag(flags *pflag.FlagSet, namespace *string) {
	flags.StringVarP(namespace, "namespace", "n", "", "only the keys of this `namespace`")
}

func isFilter(flag string) bool {
	switch flag {
	case "key", "state", "namespace", "search", "failing":
		return true
	}
	return false
}

func checkNamespace(namespace string) error {
	if strings.Contains(namespace, "/") || printable(namespace) != namespace {
		return fmt.Errorf("%q is not a namespace; give --namespace the part of a key before its slash", namespace)
	}
	return nil
}

func (f *filters) request(queue string) (*reconqv1.ListKeysRequest, error) {
	if err := checkNamespace(f.namespace); err != nil {
		return nil, err
	}
	if !utf8.ValidString(f.search) {
		return nil, fmt.Errorf("--search %q is not UTF-8; check the terminal's encoding", f.search)
	}
	return &reconqv1.ListKeysRequest{Queue: queue, State: f.state.value, Namespace: f.namespace, Search: f.search, Failing: f.failing}, nil
}

// chosen describes a listing's filters in words, so that the user notices one set by a forgotten environment variable.
func chosen(req *reconqv1.ListKeysRequest, noun string) string {
	text := noun + " in " + req.GetQueue()
	if req.GetState() != reconqv1.KeyState_KEY_STATE_UNSPECIFIED {
		text = word(req.GetState()) + " " + text
	}
	if req.GetFailing() {
		text = "failing " + text
	}
	var with []string
	if req.GetNamespace() != "" {
		with = append(with, "the namespace "+req.GetNamespace())
	}
	if req.GetSearch() != "" {
		with = append(with, fmt.Sprintf("the text %q", req.GetSearch()))
	}
	if len(with) > 0 {
		text += " with " + strings.Join(with, " and ")
	}
	return text
}

// stateFlag is the value of --state.
type stateFlag struct{ value reconqv1.KeyState }

func (*stateFlag) Type() string { return "state" }

func (f *stateFlag) String() string {
	if f.value == reconqv1.KeyState_KEY_STATE_UNSPECIFIED {
		return ""
	}
	return word(f.value)
}

func (f *stateFlag) Set(s string) error {
	state := reconqv1.KeyState(reconqv1.KeyState_value["KEY_STATE_"+strings.ToUpper(s)])
	if state == reconqv1.KeyState_KEY_STATE_UNSPECIFIED || state == reconqv1.KeyState_KEY_STATE_ABSENT {
		return errors.New("use ready, leased, waiting or parked")
	}
	f.value = state
	return nil
}
