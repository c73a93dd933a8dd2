package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const emptyGroupHelp = `The keys that have no other group are in the group "", which an empty argument names.`

func (a *app) groupsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "groups QUEUE",
		Short: "List a queue's groups that are broken, held, limited or busy",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			resp, err := call(cmd.Context(), a, a.operator.ListGroups, &reconqv1.ListGroupsRequest{Queue: args[0]})
			if err != nil {
				return err
			}
			return a.print(resp, func() error {
				if len(resp.GetGroups()) == 0 {
					return say(a.stderr, "No group of %s is broken, held, limited or busy.", args[0])
				}
				if err := writeGroups(a.stdout, resp.GetGroups(), resp.GetReadTime().AsTime()); err != nil || !resp.GetTruncated() {
					return err
				}
				return say(a.stderr, "There may be more groups than these; '%s describe %s' counts those that are held back.", a.name(), args[0])
			})
		},
	}
}

func writeGroups(w io.Writer, groups []*reconqv1.Group, now time.Time) error {
	t := newTable("GROUP", "STATE", "KEYS", "READY", "LEASED", "FAILURES", "HELD BACK BY", "REASON")
	for _, g := range groups {
		t.add(groupWord(g.GetName()), word(g.GetState()), g.GetKeys(), g.GetReady(), g.GetLeased(), g.GetFailures(),
			groupLimits(g, now), brief(g.GetReason()))
	}
	return t.flush(w)
}

func (a *app) holdCommand() *cobra.Command {
	req := &reconqv1.HoldGroupRequest{}
	cmd := &cobra.Command{
		Use:     "hold QUEUE GROUP",
		Short:   "Keep a group's keys from starting; runs finish",
		Long:    "Keep a group's keys from starting, in place of any hold that it has. Runs finish.\n\n" + emptyGroupHelp,
		Example: `  reconq hold buckets account-7 --for 10m --reason 'quota used up'`,
		Args:    queueAndGroup,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !utf8.ValidString(req.GetReason()) {
				return fmt.Errorf("--reason %q is not UTF-8; check the terminal's encoding", req.GetReason())
			}
			req.Queue, req.Group = args[0], args[1]
			resp, err := call(cmd.Context(), a, a.operator.HoldGroup, req)
			if err != nil {
				return err
			}
			return a.print(resp, func() error {
				end := "until it is released"
				if req.GetDuration() != nil {
					end = fmt.Sprint("for ", req.GetDuration().AsDuration())
				}
				return say(a.stdout, "Holding the group %s of %s %s.", groupWord(args[1]), args[0], end)
			})
		},
	}
	// Func distinguishes a zero duration, which is a mistake, from an absent flag.
	cmd.Flags().Func("for", "end the hold after this `duration`; without it, the hold lasts until it is released", func(text string) error {
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 || d > maxDuration {
			return errors.New("use a time above zero and up to 87600h, such as 10m")
		}
		req.Duration = durationpb.New(d)
		return nil
	})
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why, as `text` for other operators")
	return cmd
}

func (a *app) releaseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "release QUEUE GROUP",
		Short: "End a group's hold, and close its breaker",
		Long:  "End a group's hold, and close its breaker.\n\n" + emptyGroupHelp,
		Args:  queueAndGroup,
		RunE: func(cmd *cobra.Command, args []string) error {
			resp, err := call(cmd.Context(), a, a.operator.ReleaseGroup, &reconqv1.ReleaseGroupRequest{Queue: args[0], Group: args[1]})
			if err != nil {
				return err
			}
			return a.print(resp, func() error {
				group, was := groupWord(args[1]), resp.GetPreviousState()
				if was != reconqv1.GroupState_GROUP_STATE_HELD && was != reconqv1.GroupState_GROUP_STATE_BROKEN {
					return say(a.stdout, "The group %s of %s was neither held nor broken.", group, args[0])
				}
				return say(a.stdout, "Released the group %s of %s, which was %s.", group, args[0], word(was))
			})
		},
	}
}

func queueAndGroup(cmd *cobra.Command, args []string) error {
	if err := arguments(2, 2)(cmd, args); err != nil {
		return err
	}
	return checkGroup(args[1])
}

// groupWord writes a group's name so that the empty one shows, and any can be pasted into a shell.
func groupWord(name string) string {
	if name == "" {
		return `""`
	}
	return shellWord(name)
}

func describeGroup(g *reconqv1.Group, now time.Time) string {
	text := fmt.Sprintf("%s has %s, %d ready and %d leased", groupWord(g.GetName()), count(g.GetKeys(), "key"), g.GetReady(), g.GetLeased())
	if limits := groupLimits(g, now); limits != "" {
		text += "; held back by " + limits
	}
	return text
}

// groupLimits says what holds a group back, and until when.
func groupLimits(g *reconqv1.Group, now time.Time) string {
	var limits []string
	if end := g.GetHoldTime(); end != nil {
		until := "ends " + relative(end, now)
		// A hold without an end is stored as the longest one, which shrinks as time passes.
		if end.AsTime().Sub(now) > maxDuration/2 {
			until = "until released"
		}
		limits = append(limits, qualified("a hold", until))
	}
	if probe := g.GetProbeTime(); probe != nil {
		next := "a probe is due"
		if probe.AsTime().After(now) {
			next = "probes " + relative(probe, now)
		}
		limits = append(limits, qualified("groups.breaker", next))
	}
	for _, limit := range g.GetLimitedBy() {
		if limit != reconqv1.Limit_LIMIT_GROUP_HOLD && limit != reconqv1.Limit_LIMIT_GROUP_BREAKER {
			limits = append(limits, limitNames([]reconqv1.Limit{limit}))
		}
	}
	return strings.Join(limits, " and ")
}

func isGroupLimit(limit reconqv1.Limit) bool {
	return strings.HasPrefix(limit.String(), "LIMIT_GROUP_")
}

// heldBackGroups summarizes a queue's held-back groups for the list of queues, as in "2 groups held, 1 group limited".
func heldBackGroups(groups *reconqv1.GroupCounts) string {
	var parts []string
	add := func(n uint64, state string) {
		if n > 0 {
			parts = append(parts, count(n, "group")+" "+state)
		}
	}
	add(groups.GetBroken(), "broken")
	add(groups.GetHeld(), "held")
	add(groups.GetLimited(), "limited")
	return strings.Join(parts, ", ")
}
