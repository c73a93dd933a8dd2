// Package controller runs controller-runtime controllers on reconq's queues: on
// every replica at once, with no leader, and with no change to a reconciler.
//
// Replace ctrl.NewManager in main:
//
//	mgr, err := controller.NewManager(cfg, managerOptions, controller.Options{Server: "reconq:7420"})
//	if err != nil {
//		return err
//	}
//	if err := (&AppReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr); err != nil {
//		return err
//	}
//	return mgr.Start(ctx)
//
// Each controller then takes its keys from the queue that has the controller's name. [Options.Mode] says
// how keys get into that queue. With [ModeStateless] a replica keeps no cache: the brokers watch for it,
// call its event handlers to turn each change into keys, and serve its reads. With [ModeOff], NewManager
// returns a stock (unchanged) controller-runtime manager.
//
// The guide is docs/controller-runtime.md in the repository. It also lists what does not move between Pods.
package controller
