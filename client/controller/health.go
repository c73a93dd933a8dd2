package controller

import (
	"errors"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Check returns a health check for a manager from [NewManager]. The check fails while any controller has
// no broker, no queue, no synced cache or no right to work, or is waiting for a declared watch. The error
// names the controller and the reason. For any other manager, as with [ModeOff], the check always passes.
//
// NewManager does not add the check by default, because a Pod that is not ready also stops serving webhooks.
func Check(m manager.Manager) healthz.Checker {
	w, ok := m.(*wrapper)
	if !ok {
		return healthz.Ping
	}
	return func(*http.Request) (err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, h := range w.health {
			err = errors.Join(err, h.Check())
		}
		return err
	}
}
