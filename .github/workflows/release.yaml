# Publishes a release for each tag. docs/releasing.md says what it makes, and how to verify that.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

env:
  # The same version as in ci.yaml. Another compiler gives another digest.
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml
    permissions:
      contents: read

  # This job runs the build scripts of our dependencies, so it may write nothing.
  binary:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: |
          version=$(python3 release version)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "Cargo.toml has the version $version, so the tag must be v$version" >&2
            exit 1
          fi
      - name: Install Rust and musl
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$(uname -m)-unknown-linux-musl"
          sudo apt-get update
          sudo apt-get install --yes musl-tools
      - name: Compile the binary, and try it
        env:
          ARCHITECTURE: ${{ matrix.architecture }}
        run: |
          binary=$(python3 release binary)
          "$binary" render examples/postgres/postgres.yaml --outputs examples/postgres/outputs.yaml
          cp "$binary" "claimform-$ARCHITECTURE"
      - uses: actions/upload-artifact@v6
        with:
          name: binary-${{ matrix.architecture }}
          path: claimform-${{ matrix.architecture }}
          if-no-files-found: error

  publish:
    needs: [checks, binary]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
      # cosign signs as this workflow, so there is no key to keep.
      id-token: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          pattern: binary-*
          merge-multiple: true
      - name: Install Cargo, which lists the crates for the SBOM
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Log in to the registry
        env:
          TOKEN: ${{ github.token }}
        run: |
          tools=$(python3 tests/sandbox tools --release)
          "$tools/crane" auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Publish and sign
        run: make release REGISTRY="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" BINARIES="claimform-amd64 claimform-arm64"
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: target/dist
          if-no-files-found: error

  page:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - name: Draft the release's page
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file dist/references.txt dist/*
