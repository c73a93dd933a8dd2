# shellcheck shell=bash
# With empty caches, most of a run goes into compiling Kubernetes and etcd. These
# flags leave out what no check needs: debug information, inlining in those
# libraries, and race detection in their generated types, which hold no locks.
common='-dwarf=false -c=1'
GOFLAGS="$(go env GOFLAGS) -ldflags=-w '-gcflags=all=$common'"
for library in k8s.io sigs.k8s.io go.etcd.io go.opentelemetry.io github.com/nats-io; do
  GOFLAGS+=" '-gcflags=$library/...=$common -l'"
done
for generated in k8s.io/api k8s.io/client-go/{applyconfigurations,informers,kubernetes,listers} github.com/google/gnostic-models; do
  GOFLAGS+=" '-gcflags=$generated/...=$common -l -race=false'"
done
# The compiler, linker and vet spend a fifth of their time collecting garbage, so they
# collect only near a limit. Set this way, it does not reach the programs under test.
GOFLAGS+=" '-toolexec=env GOGC=off GOMEMLIMIT=2GiB'"
export GOFLAGS
