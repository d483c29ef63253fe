# Tools that these targets need go into FERRY_TOOLS, once.
export FERRY_TOOLS ?= $(HOME)/.cache/ferry-tools

nvcc := $(FERRY_TOOLS)/nvcc/bin/nvcc -ptx -arch=compute_70 -std=c++17 -O3 -fmad=false
kernels := $(sort $(patsubst ./%,%,$(shell find . \( -path ./bench/peers -o -path ./build -o -name '.?*' \) -prune \
	-o -name '*.cu' -print)))

.PHONY: install test test-race test-mpi test-cgocheck test-hosts test-slurm test-arm64 test-load fuzz lint cross kernels check-kernels apidiff dist gpu-archive bench plots clean

test:
	go test ./...

# Installs the library for C, C++ and Fortran: make install PREFIX=DIR
PREFIX ?= /usr/local
install:
	capi/install "$(DESTDIR)$(PREFIX)"

test-race:
	go test -race -short ./...

# Runs under every MPI that ci/mpi knows, or under those in MPI: make test-mpi MPI=mpich
test-mpi:
	ci/mpi $(MPI)

# Turns on Go's strict checks of pointers. It compiles the standard library again, so CI goes without it.
test-cgocheck:
	GOEXPERIMENT=cgocheck2 ci/mpi -short -p comm -p distributor openmpi

# Runs on two hosts that are network namespaces, under Open MPI 4 and MPICH 5 or those in MPI.
test-hosts:
	ci/hosts $(MPI)

# Runs on a Slurm cluster of one node, which it starts and stops.
test-slurm:
	ci/slurm

# Runs all short tests for linux/arm64 under qemu-user.
test-arm64:
	ci/arm64 ./...

# Runs a million exchanges and 10,000 rounds of build, bind and close: on goroutines, and under Open MPI or the one in MPI.
load := -test.run=TestLoad -test.v -test.timeout=1h -exchanges=1000000 -builds=10000
test-load:
	@ci/install $(or $(MPI:%-abi=%),openmpi)
	go test -c -o build/stress.test ./internal/test/stress
	build/stress.test $(load)
	bash -c '. ci/common.sh && FERRY_TEST_REQUIRE=mpi $$(launcher $(or $(MPI),openmpi)) -n 3 build/stress.test $(load)'

# Runs SEEDS random programs on each device from SEED on, under the race detector, and each parser's fuzzer for FUZZTIME.
SEED ?= $(shell date +%s)000
SEEDS ?= 1000
FUZZTIME ?= 1m
fuzz:
	go test -race -timeout 0 ./internal/test/stress -run TestRandomPrograms -seed $(SEED) -seeds $(SEEDS)
	go test ./internal/route -run '^$$' -fuzz FuzzPacket -fuzztime $(FUZZTIME)
	go test ./internal/tool/sparse -run '^$$' -fuzz FuzzRead -fuzztime $(FUZZTIME)

lint:
	@ci/install golangci-lint
	$(FERRY_TOOLS)/golangci-lint/bin/golangci-lint run ./...
	cd bench/plot && $(FERRY_TOOLS)/golangci-lint/bin/golangci-lint run ./...

# Checks the host-only builds, and for macOS their tests too.
cross:
	GOOS=darwin go vet ./...
	GOOS=windows go build ./...
	CGO_ENABLED=0 go build ./...

# Regenerates each X.ptx from its X.cu. Declare no __shared__ array in a static function: nvcc would put a hash
# of the checkout's path into its name.
kernels:
	@ci/install nvcc
	@set -e; for cu in $(kernels); do echo "nvcc $$cu"; $(nvcc) $$cu -o $${cu%.cu}.ptx; done

# Fails if `make kernels` would change anything.
check-kernels:
	@ci/install nvcc
	@set -e; fresh=$$(mktemp); trap 'rm -f $$fresh' EXIT; stale=0; \
	for cu in $(kernels); do \
		$(nvcc) $$cu -o $$fresh; \
		cmp -s $$fresh $${cu%.cu}.ptx || { echo "$${cu%.cu}.ptx is stale: run make kernels" >&2; stale=1; }; \
	done; exit $$stale

# Fails if a public package has changed incompatibly since a commit: make apidiff BASE=v1.0.0
apidiff:
	@ci/apidiff $(BASE)

# Packs the commit at HEAD for installing elsewhere, into build/dist.
dist:
	@ci/dist

# Packs what ci/gpu/run needs.
gpu-archive:
	ci/gpu/build

# Times Ferry beside the peers on the host, prints the targets, and draws the plots. With flags, as in
# make bench BENCH='-quick -run halo', it leaves the stored results and their plots alone.
bench:
	bench/run $(BENCH)

# Draws docs/plots from the results that are stored there.
plots:
	go run -C bench/plot . -out ../../docs/plots $(abspath $(sort $(wildcard docs/plots/*.jsonl)))

clean:
	rm -rf build
