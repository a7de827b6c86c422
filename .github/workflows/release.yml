# Builds and tests nightwheel on each system that it is released for. From main, it then publishes the
# programs on GitHub Pages, whose `simple/` is the value for NIGHTWHEEL_INDEX. That site holds only the newest
# build, so NIGHTWHEEL_VERSION needs a channel of your own.
name: release

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # The tests start containers of their own.
      options: --privileged --init
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: apt-get update && apt-get install --yes python3-venv python3-dev npm
      - run: git config --global safe.directory "$PWD" && rustup component add clippy rustfmt && .ci/run

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, machine: ubuntu-latest }
          - { platform: linux-aarch64, machine: ubuntu-24.04-arm }
          - { platform: windows-x86_64, machine: windows-latest }
          - { platform: macos-arm64, machine: macos-latest }
          - { platform: macos-x86_64, machine: macos-15-intel }
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 120
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
      AWS_LC_SYS_PREBUILT_NASM: 1
      # The workflows that this program writes will install it from here.
      RELEASE_INDEX_URL: https://${{ github.repository_owner }}.github.io/${{ github.event.repository.name }}/simple/
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked --lib
        env:
          AWS_EC2_METADATA_DISABLED: true
          AWS_ENDPOINT_URL: http://127.0.0.1:9
          AWS_ACCESS_KEY_ID: testkey
          AWS_SECRET_ACCESS_KEY: testsecret
      # This installs the new wheel, and publishes a sample project with it.
      - run: scripts/release ${{ matrix.platform }}
      - run: mkdir dist && find public/nightwheel/files \( -name '*.whl' -o -name '*.tar.gz' -o -name '*.zip' \) -exec cp {} dist \;
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: dist

  publish:
    if: github.event_name == 'push'
    needs: [check, build]
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    concurrency: pages
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: |
          pip install --target tool --no-index --find-links dist nightwheel
          printf 'title = "nightwheel"\nstore.url = "public"\n' >publish.toml
          tool/bin/nightwheel upload --keep-version dist/*
      - uses: actions/upload-pages-artifact@v4
        with:
          path: public
      - uses: actions/deploy-pages@v4
