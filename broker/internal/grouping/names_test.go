package grouping

import (
	"strconv"
	"strings"
	"testing"

	"github.com/reconq/reconq/broker/internal/queue"
)

func TestAnyTextGivesAValidNameOfItsOwn(t *testing.T) {
	longest := strings.Repeat("a", queue.MaxGroupBytes)
	for _, text := range []string{"", "prod", "é 😀", longest} {
		if got := validName(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
	texts := map[string]string{}
	for _, text := range []string{longest + "1", longest + "2", strings.Repeat("😀", 100), "a\n", "a\r", "a\x00", "a_", "a\xff", "a\xfe"} {
		name := validName(text)
		if err := queue.CheckGroup(name); err != nil {
			t.Errorf("%q became %q: %v", text, name, err)
		}
		if other, taken := texts[name]; taken {
			t.Errorf("%q and %q both became %q", text, other, name)
		}
		texts[name] = text
	}
}

func TestOnlyTheLatestDeletedObjectsKeepTheirGroups(t *testing.T) {
	n := newNames()
	n.remove("back", "old")
	if !n.set("back", "new") || n.set("back", "new") {
		t.Error("want a group to be news once")
	}
	for i := range maxDeleted + 1 {
		n.remove(strconv.Itoa(i), "gone")
		if group, _ := n.get("back"); group != "new" {
			t.Fatalf("an object that exists is in %q", group)
		}
	}
	for key, want := range map[int]string{0: "", maxDeleted / 2: "gone", maxDeleted: "gone"} {
		if group, _ := n.get(strconv.Itoa(key)); group != want {
			t.Errorf("deleted object %d is in %q, want %q", key, group, want)
		}
	}
}
