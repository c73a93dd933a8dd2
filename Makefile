TOOLS := .tools/bin
# This script has the table of tools, with their versions and sources.
FETCH := bash integration/scripts/tools.sh

# The servers that the store's tests run on. Only conda-forge has all three.
ifeq ($(REDIS_FLAVORS),)
  ifneq ($(shell command -v micromamba),)
    override REDIS_FLAVORS := redis-7.0,redis-8,valkey
  else
    override REDIS_FLAVORS := default
    FEWER_FLAVORS := Without micromamba, the store is tested on one Redis server (REDIS_FLAVORS=default), not on each of Redis 7.0, Redis 8 and Valkey.
  endif
endif
export REDIS_FLAVORS

comma   := ,
CLUSTER := kube-apiserver kubectl
FLAVORS := $(addprefix server-,$(filter-out default,$(subst $(comma), ,$(REDIS_FLAVORS))))

# Tests, their helper programs and the linters all build with -race, so that the
# Kubernetes and etcd libraries are compiled once. RACE= works without a C compiler.
RACE      ?= -race
# `make lint` runs go vet.
TESTFLAGS ?= -count=1 -timeout=15m -vet=off

# golangci-lint's cache holds absolute paths. Shared between two checkouts, it reports
# findings in the other one's files, and misses their exemptions once those are gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.DEFAULT_GOAL := help
# Two targets must not fetch the same tool at once.
.NOTPARALLEL:
.PHONY: help bench build image dist demo playground servers test-tools test test-release chaos simulate generate baseline \
	lint-tools lint lint-api lint-chart lint-go lint-page lint-proto lint-mod clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/reconqd and bin/reconq
	go build -o bin/ ./server/cmd/reconqd ./client/cmd/reconq

IMAGE ?= reconq:dev
ARCH  ?= $(shell go env GOARCH)

image: ## Build the container image as dist/reconq.tar: IMAGE=reconq:dev, ARCH=amd64
	@mkdir -p dist
	cd integration && go run ./image --tag '$(IMAGE)' --arch '$(ARCH)' --out ../dist/reconq.tar

dist: ## Pack the commands, docs and chart into dist/, for GOOS and GOARCH
	@bash integration/scripts/dist.sh dist

# The demo can do without Redis, unless REDIS_SERVER asks for one.
demo: build ## Run brokers and a stateless operator against a throwaway cluster; KEEP=1 leaves them running
	@$(FETCH) $(CLUSTER)
	@$(FETCH) redis-server || [ -z "$$REDIS_SERVER" ]
	cd integration && go run ./demo $(if $(filter-out 0,$(KEEP)),--keep)

playground: ## Open a shell with a throwaway cluster and Redis, for the tutorial
	@$(FETCH) $(CLUSTER) redis-server
	cd integration && go run ./playground

servers: ## Put the servers that tests need, and Helm, into .tools/bin
	@$(FETCH) $(CLUSTER) redis-server $(FLAVORS) helm
	cd integration && go build $(RACE) -o ../$(TOOLS)/ ./cmd/testcluster

# This and lint-tools mostly download, so .ci/run compiles meanwhile.
test-tools: ## Fetch everything that tests need, with promtool, Chromium and Node.js
	@$(FETCH) $(CLUSTER) redis-server $(FLAVORS) helm promtool chromium
	@bash integration/scripts/node.sh

test: test-tools servers ## Run the tests, against real servers
	$(if $(FEWER_FLAVORS),@echo '$(FEWER_FLAVORS)')
	go test $(RACE) $(TESTFLAGS) ./...
	cd integration && go test $(RACE) $(TESTFLAGS) ./...

test-release: ## Run the archive, the image and a `go install` of HEAD, outside the checkout
	@$(FETCH) $(CLUSTER) redis-server
	cd integration && go test $(RACE) $(TESTFLAGS) -timeout=30m -v -tags reconq_release ./released

bench: servers ## Measure reconq beside its peers; BENCHFLAGS='--only throughput' narrows it
	@mkdir -p bin
	cd integration && go run ./bench --json ../bin/bench.json $(BENCHFLAGS)

SEEDS    ?= 1
DURATION ?= 2m
PARALLEL ?= 1

chaos: ## Check real processes under faults: SEED=7 or SEEDS=1-20, DURATION=2m, PARALLEL=1
	@$(FETCH) $(CLUSTER) redis-server
	cd integration && go run ./chaos --seeds '$(or $(SEED),$(SEEDS))' --duration '$(DURATION)' --parallel '$(PARALLEL)'

SCHEDULES ?= 1000000

simulate: ## Search simulated schedules for a lost event: SCHEDULES=1000000, SEED=1 is the first
	GOGC=1000 go test -count=1 -timeout=0 -v -run TestSchedules ./broker/internal/simulation -seed '$(or $(SEED),1)' -schedules '$(SCHEDULES)'

generate: ## Generate Go from the proto files, and the CRD from Go
	@$(FETCH) buf protoc-gen-go protoc-gen-go-grpc controller-gen
	$(TOOLS)/buf generate
	@bash integration/scripts/crd.sh

PROTO_BASELINE := integration/released/proto.binpb
GO_API         := cd integration && GOFLAGS="$$(go env GOFLAGS) $(RACE)" go run ./released/goapi
INTERFACES     := cd integration && GOFLAGS="$$(go env GOFLAGS) $(RACE)" go run ./released/interfaces

baseline: ## Record the proto and Go APIs, and the other interfaces, as released
	@$(FETCH) buf helm redis-server
	$(TOOLS)/buf build proto --exclude-source-info --output $(PROTO_BASELINE)
	$(GO_API) --record
	$(INTERFACES) --record

lint-tools:
	@$(FETCH) buf golangci-lint helm redis-server

lint: lint-proto lint-api lint-chart lint-mod lint-page lint-go ## Run the six checks below

lint-page: ## Type-check the dashboard's scripts
	@bash integration/scripts/node.sh
	$(TOOLS)/node client/examples/node/node_modules/typescript/bin/tsc -p server/internal/dashboard/page/jsconfig.json

lint-api: ## Check that the proto and Go APIs, and the other interfaces, do not break the released ones
	@$(FETCH) buf helm redis-server
	$(TOOLS)/buf breaking proto --against $(PROTO_BASELINE)
	$(GO_API)
	$(INTERFACES)

lint-chart: ## Check the Helm chart, and that its CRD is current
	@$(FETCH) helm controller-gen
	$(TOOLS)/helm lint --strict deploy/chart
	@bash integration/scripts/crd.sh --check

lint-go: ## Check Go code: gofmt, go vet, golangci-lint
	@$(FETCH) golangci-lint
	@files=$$(gofmt -l */) || exit; [ -z "$$files" ] || { printf 'Run gofmt -w on:\n%s\n' "$$files" >&2; exit 1; }
	go vet $(RACE) ./...
	cd integration && go vet $(RACE) ./...
	GOFLAGS="$$(go env GOFLAGS) $(RACE)" $(TOOLS)/golangci-lint run ./...
	cd integration && GOFLAGS="$$(go env GOFLAGS) $(RACE)" ../$(TOOLS)/golangci-lint run ./...

lint-proto: ## Check the proto files, and that the generated Go is current
	@$(FETCH) buf protoc-gen-go protoc-gen-go-grpc
	$(TOOLS)/buf lint
	$(TOOLS)/buf format --diff --exit-code
	@bash integration/scripts/check-generated.sh

lint-mod: ## Check that each go.mod is tidy
	go mod tidy -diff
	cd integration && go mod tidy -diff
	cd integration/tools && go mod tidy -diff

clean: ## Remove what was built or fetched
	rm -rf bin dist .tools
