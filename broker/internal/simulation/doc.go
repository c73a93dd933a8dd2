// Package simulation searches for schedules under which the cluster side loses an event.
//
// It runs the real drivers of package feed, with their trackers, rules and resyncs, against
// the real memory store. The API servers and their caches, the workers that map, the network and
// the clock are simulated, and a seed fixes every choice, so a failure can be repeated and made shorter.
//
// A [FaultSchedule] is a list of steps: writes to the cluster, single calls to the store, and
// faults. After it the faults end, and three things must hold:
//
//   - Every change was followed by a run of its keys. See [referee.excused] for the one exception.
//     Where workers map, each key's last run was also held to read versions that show the final state.
//   - No event was stored twice, no resync began and no checkpoint was dropped without a cause.
//   - The brokers come to rest.
package simulation
