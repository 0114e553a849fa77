PYTHON ?= python3
SANDBOX = $(PYTHON) tests/sandbox
RELEASE = $(PYTHON) release
WITH_RELEASE_TOOLS = tools=$$($(SANDBOX) tools --release) && PATH="$$tools:$$PATH"
IMAGE = target/image
DIST = target/dist
CLAIMFORM = $(or $(CARGO_TARGET_DIR),target)/debug/claimform
BENCH = cargo bench --locked --features internal-bench
STATIC = $(shell uname -m)-unknown-linux-musl
CHART = deploy/chart
# The engines of `make sandbox` and `make node`, with commas between them.
ENGINES ?= tofu-controller
# This is more than the number of cores, because a cluster test spends much of its time waiting.
TEST_THREADS ?= $(shell echo $$(($$(nproc) + 2)))
STALE = { echo 'a generated file is stale; run `make crds`' >&2; exit 1; }
# Renders every template but config.yaml, so that the plain manifests hold no cluster name.
PLAIN_MANIFESTS = "$$($(SANDBOX) tools)/helm" template claimform $(CHART) \
	--namespace claimform-system --set clusterName=unused \
	$(foreach name,crds controller-roles user-roles runners restore-policy protection-policy review-policies deployment metrics,--show-only templates/$(name).yaml)

.PHONY: build binary image publish release demo sandbox node test test-node bench faults catalog crds check-crds check-install lint

build:
	cargo build --locked

# Compiles the static binary for this machine's architecture.
binary:
	$(RELEASE) binary

# Writes an OCI image layout to IMAGE. It packs BINARIES if you name some, and otherwise compiles one.
image:
ifdef BINARIES
	$(RELEASE) image --require-static --output "$(IMAGE)" $(addprefix --binary ,$(BINARIES))
else
	binary=$$($(RELEASE) binary) && $(RELEASE) image --require-static --output "$(IMAGE)" --binary "$$binary"
endif

# Pushes the image, and a chart that names it by digest, to REGISTRY.
publish:
	$(if $(REGISTRY),,$(error set REGISTRY, such as REGISTRY=registry.example.com/platform))
	$(MAKE) image
	$(WITH_RELEASE_TOOLS) $(RELEASE) publish --image "$(IMAGE)" --registry "$(REGISTRY)"

# Publishes BINARIES, writes the files for a release's page to DIST, and signs it all, with KEY if given.
release:
	$(WITH_RELEASE_TOOLS) $(RELEASE) all $(addprefix --binary ,$(BINARIES)) --registry "$(REGISTRY)" \
		--output "$(DIST)" $(if $(KEY),--key "$(KEY)")

demo: build
	$(SANDBOX) demo --claimform "$(CLAIMFORM)"

sandbox: build
	exec $(SANDBOX) up --engines "$(ENGINES)" --claimform "$(CLAIMFORM)"

# The tools come first, so that downloading them does not count against a test's deadline.
test:
	$(SANDBOX) tools
	cargo test --locked -- --test-threads=$(TEST_THREADS)
	$(PYTHON) -m unittest discover --start-directory tests/sandbox/selftest --top-level-directory tests/sandbox
	$(PYTHON) -m unittest discover --start-directory tests/release

# Starts a sandbox in which the controller and the runners are pods. It needs root.
node:
	cargo build --locked --target $(STATIC)
	exec $(SANDBOX) up --node --engines "$(ENGINES)" --claimform "$(or $(CARGO_TARGET_DIR),target)/$(STATIC)/debug/claimform"

# Runs the tests on that node, or those whose names contain ONLY. They share its private network.
test-node:
	$(SANDBOX) tools
	cargo test --locked --target $(STATIC) --config 'target.$(STATIC).runner="unshare --net"' \
		--test node -- --test-threads=6 $(ONLY)

# Runs the fault tests at their full size. `make test` runs a seeded sample of them.
faults:
	$(SANDBOX) tools
	CLAIMFORM_FAULTS=all cargo test --locked --lib lifecycle::tests::random
	CLAIMFORM_FAULTS=all cargo test --locked --test cluster faults:: -- --nocapture

# Measures the image's binary. SIZES may name numbers of claims, and parts to run. Run it on an idle machine.
bench:
	$(SANDBOX) tools
	$(BENCH) --bench render
	binary=$$($(RELEASE) binary) && CLAIMFORM_BINARY=$$binary $(BENCH) --bench fleet -- $(SIZES)

# Writes the package.yaml of each entry in compositions/.
catalog:
	CLAIMFORM_WRITE_CATALOG=1 cargo test --locked --test catalog each_package

# Writes the generated files: the CRDs, the chart's copy of them, and the plain manifests.
crds: build
	"$(CLAIMFORM)" crds > crds/claimform.yaml
	cp crds/claimform.yaml $(CHART)/files/crds.yaml
	$(PLAIN_MANIFESTS) > deploy/manifests/claimform.yaml

check-crds: build
	"$(CLAIMFORM)" crds | diff -u crds/claimform.yaml - || $(STALE)
	diff -u $(CHART)/files/crds.yaml crds/claimform.yaml || $(STALE)
	$(PLAIN_MANIFESTS) | diff -u deploy/manifests/claimform.yaml - || $(STALE)

# Checks `cargo install`. It compiles claimform twice more, which is too slow for CI.
check-install:
	PYTHON=$(PYTHON) tests/check-install

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo clippy --locked --test node --all-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --document-private-items
	tools=$$($(SANDBOX) tools) \
		&& "$$tools/ruff" check \
		&& "$$tools/ruff" format --check \
		&& "$$tools/shellcheck" .ci/run tests/check-install docs/guides/set-up-sandbox.sh examples/ci/preview.sh \
		&& "$$tools/actionlint" -shellcheck "$$tools/shellcheck" .github/workflows/*.yaml examples/ci/github.yaml \
		&& "$$tools/helm" lint --strict --quiet $(CHART) --set clusterName=lint \
		&& TF_CLI_CONFIG_FILE=/dev/null "$$tools/tofu" fmt -check -diff -recursive compositions
