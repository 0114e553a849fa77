PYTHON ?= python3
SANDBOX = $(PYTHON) tests/sandbox
CLAIMFORM = $(or $(CARGO_TARGET_DIR),target)/debug/claimform

.PHONY: build demo sandbox test crds check-crds lint

build:
	cargo build --locked

demo: build
	$(SANDBOX) demo --claimform "$(CLAIMFORM)"

sandbox: build
	exec $(SANDBOX) up --claimform "$(CLAIMFORM)"

# The tools come first, so that downloading them does not count against a test's deadline.
test:
	$(SANDBOX) tools
	cargo test --locked
	$(PYTHON) -m unittest discover --start-directory tests/sandbox/selftest --top-level-directory tests/sandbox

crds: build
	mkdir -p crds
	"$(CLAIMFORM)" crds > crds/claimform.yaml

check-crds: build
	"$(CLAIMFORM)" crds | diff -u crds/claimform.yaml - \
		|| { echo 'crds/claimform.yaml is stale; run `make crds`' >&2; exit 1; }

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	tools=$$($(SANDBOX) tools) \
		&& "$$tools/ruff" check \
		&& "$$tools/ruff" format --check \
		&& "$$tools/shellcheck" .ci/run \
		&& TF_CLI_CONFIG_FILE=/dev/null "$$tools/tofu" fmt -check -diff -recursive compositions
