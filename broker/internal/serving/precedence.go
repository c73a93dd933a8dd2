package serving

import (
	"context"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// fileGrace is how long a file's spec stays in force while no broker reports
	// that file. It spans the first report, and the one after a loss of data.
	fileGrace = 3 * reportInterval
	// askTimeout keeps an API server that is away from delaying the next report much.
	askTimeout = 2 * time.Second
)

// precedence is what a queue knows of how its own spec stands to the one in force.
type precedence struct {
	name    string
	current func(ctx context.Context, name string) (queue.Origin, error)

	// own and revision name the two specs. The rest holds only for them.
	own      queue.Origin
	revision int64
	// outdated says that the resource has moved on from own.
	outdated bool
	// fileless is since when no broker has reported a file.
	fileless time.Time
}

// outranks reports whether this broker's spec should replace the one in force.
func (c *precedence) outranks(ctx context.Context, loaded queue.Spec, inForce queue.InForce, reports readReports) (bool, error) {
	own, other := loaded.Origin, inForce.Origin
	if c.own != own || c.revision != inForce.Revision {
		*c = precedence{name: c.name, current: c.current, own: own, revision: inForce.Revision}
	}
	switch {
	case own.IsFile() && loaded.NeedsFormat2 && inForce.Wait > 0:
		// An older broker may have loaded its file last, when it restarted or after a loss of
		// data. That must not call off the move to format 2.
		return !loaded.Same(inForce), nil
	case own == other:
		return false, nil
	case own.IsFile():
		return true, nil
	case other.IsFile():
		return c.fileIsGone(reports)
	case c.outdated:
		return false, nil
	}
	// Generations alone do not tell which broker lags: they go back when the resource is made
	// anew or restored from a backup. A read that begins after the other spec was seen does.
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	current, err := c.current(ctx, c.name)
	if err != nil {
		// The watch reports the outage, and the next round asks again.
		return false, nil
	}
	// The current generation may have mistakes, so an earlier one can still be the best.
	between := own.UID == current.UID && own.Generation < current.Generation && (own.UID != other.UID || own.Generation > other.Generation)
	c.outdated = own != current && !between
	return !c.outdated, nil
}

func (c *precedence) fileIsGone(read readReports) (bool, error) {
	reports, err := read()
	if err != nil || AnyFile(ReadStates(reports)) {
		c.fileless = time.Time{}
		return false, err
	}
	if c.fileless.IsZero() {
		c.fileless = time.Now()
	}
	return time.Since(c.fileless) >= fileGrace, nil
}
