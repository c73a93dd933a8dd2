package mapper

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/client/controller/internal/admission"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// outageAfter is how long the worker may look for a broker that serves its watches before a failure
// counts. The delay keeps one broker of an older release, among newer ones, from stopping the controller.
const outageAfter = 3 * time.Second

// Obstacle is a kind of reason for which a controller takes no keys.
type Obstacle int

// The obstacles.
const (
	None Obstacle = iota
	// Pending means that a watch is not active yet.
	Pending
	// Refused means that the brokers refuse one of the watches, or the whole stream.
	Refused
	// OtherApplication means that the queue belongs to the workers of another application.
	OtherApplication
	// NoBroker means that no broker has answered.
	NoBroker
	// NoQueue means that the brokers have no such queue.
	NoQueue
	// Denied means that the worker lacks the right to map.
	Denied
)

// Blocked says why a controller takes no keys.
type Blocked struct {
	Obstacle Obstacle
	Message  string
}

// MappingGate says whether a controller may take keys. It starts closed, opens when all the watches are
// active, and closes when one is refused. A broken stream, or a watch that a new stream's broker
// is still starting, changes nothing: the changes wait meanwhile, or go to another worker.
type MappingGate struct {
	onBlocked func(Blocked)
	log       logr.Logger
	keys      admission.Gate

	// These belong to the goroutine that runs the mapper.
	// heardAt and refusedAt are when a broker last answered, and last refused a stream.
	heardAt, refusedAt time.Time
	// logged has what has been logged since the watches were last active.
	logged map[Blocked]bool
}

func newGate(onBlocked func(Blocked), log logr.Logger) *MappingGate {
	return &MappingGate{onBlocked: onBlocked, log: log, logged: map[Blocked]bool{}}
}

// Admit waits until the gate is open, and returns a context that ends when it closes.
func (g *MappingGate) Admit(ctx context.Context) (context.Context, func(), error) {
	return g.keys.Admit(ctx)
}

// heard updates the gate from a broker's response. statuses is empty if none has changed.
func (g *MappingGate) heard(scopes []*pb.ObjectScope, statuses []*pb.MapWatchStatus) {
	g.heardAt = time.Now()
	if len(statuses) != len(scopes) {
		return
	}
	var pending Blocked
	for i, s := range statuses {
		message := fmt.Sprintf("the watch of %s: %s: %s", scopes[i].GetKind(), s.GetReason(), s.GetMessage())
		switch {
		case s.GetRefused() && s.GetReason() == "OtherApplication":
			g.refuse(Blocked{OtherApplication, s.GetMessage()})
			return
		case s.GetRefused():
			g.refuse(Blocked{Refused, message})
			return
		case s.GetState() != pb.WatchState_WATCH_STATE_ACTIVE && pending.Obstacle == None:
			pending = Blocked{Pending, message}
		}
	}
	if pending.Obstacle == None {
		g.open()
	} else if !g.keys.IsOpen() {
		g.onBlocked(pending)
		if g.isNews(pending) {
			g.log.Info("Taking no keys until the declared watches are active", "reason", pending.Message)
		}
	} else if g.isNews(pending) {
		g.log.Info("A declared watch is not active on this worker's broker", "reason", pending.Message)
	}
}

// streamFailed updates the gate from the error that ended a stream.
func (g *MappingGate) streamFailed(broker string, err error) {
	if g.keys.IsOpen() && time.Since(g.heardAt) < outageAfter {
		g.log.V(1).Info("The stream of the declared watches has ended; opening another", "broker", broker, "error", err.Error())
		return
	}
	b := blockedBy(err)
	if b.Obstacle != NoBroker {
		g.refusedAt = time.Now()
		g.refuse(b)
		return
	}
	// Do not replace one broker's recent refusal with another's silence, which explains less.
	if !g.keys.IsOpen() && time.Since(g.refusedAt) >= outageAfter {
		g.onBlocked(Blocked{NoBroker, broker + ": " + b.Message})
	}
	if g.isNews(Blocked{Obstacle: NoBroker}) {
		g.log.Info("No broker serves the declared watches; trying again", "broker", broker, "error", b.Message)
	}
}

func blockedBy(err error) Blocked {
	message := status.Convert(err).Message()
	switch status.Code(err) {
	case codes.NotFound:
		return Blocked{NoQueue, message}
	case codes.PermissionDenied, codes.Unauthenticated:
		return Blocked{Denied, message}
	case codes.Unimplemented:
		return Blocked{Refused, `the broker is too old for the mode "stateless", or a proxy does not pass ObjectService on: ` + message}
	case codes.FailedPrecondition, codes.InvalidArgument, codes.ResourceExhausted:
		return Blocked{Refused, message}
	default:
		return Blocked{NoBroker, message}
	}
}

// maxLogged bounds the set of logged messages, in case every message is different.
const maxLogged = 64

func (g *MappingGate) isNews(b Blocked) bool {
	if g.logged[b] {
		return false
	}
	if len(g.logged) == maxLogged {
		clear(g.logged)
	}
	g.logged[b] = true
	return true
}

func (g *MappingGate) open() {
	if !g.keys.IsOpen() || len(g.logged) > 0 {
		g.log.Info("The declared watches are active")
		clear(g.logged)
	}
	g.onBlocked(Blocked{})
	g.keys.Open()
}

func (g *MappingGate) refuse(b Blocked) {
	g.onBlocked(b)
	if g.isNews(b) {
		g.log.Error(nil, "Taking no keys, because the brokers refuse the declared watches; trying again", "reason", b.Message)
	}
	g.keys.Close()
}
