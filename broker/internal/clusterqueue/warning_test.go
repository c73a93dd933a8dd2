package clusterqueue

import (
	"testing"

	"github.com/reconq/reconq/broker/internal/serving"
)

func TestTheClustersSchemasOverruleAGuessFromCompiledInTypes(t *testing.T) {
	guessing := serving.BrokerState{Revision: 1, Warnings: []string{"a guess"}}
	knowing := func(warnings ...string) serving.BrokerState {
		return serving.BrokerState{Revision: 1, Warnings: warnings, WarningsComplete: true}
	}
	for _, tc := range []struct {
		states []serving.BrokerState
		want   finding
	}{
		{[]serving.BrokerState{guessing}, finding{true, "PathGivesNothing", "a guess"}},
		{[]serving.BrokerState{guessing, knowing()}, noWarning},
		{[]serving.BrokerState{knowing("a fact"), guessing}, finding{true, "PathGivesNothing", "a fact"}},
		{[]serving.BrokerState{guessing, {Revision: 2, WarningsComplete: true}}, finding{true, "PathGivesNothing", "a guess"}},
	} {
		if got := judgePaths(1, tc.states); got != tc.want {
			t.Errorf("%+v gave %+v, want %+v", tc.states, got, tc.want)
		}
	}
}
