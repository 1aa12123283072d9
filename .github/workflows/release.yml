# Not yet run: it has only been checked with actionlint. `.ci/install` runs its Linux steps.
#
# A tag makes a draft release with the files that release/pack.py describes. It publishes to no registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  installs:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: sudo apt-get update && sudo apt-get install -y musl-tools
      - run: PATH="$RUNNER_TEMP/bin:$PATH" .ci/install

  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y musl-tools
      - if: runner.os == 'Windows'
        name: Link the C runtime statically, so that the binary needs no redistributable
        run: echo "RUSTFLAGS=-C target-feature=+crt-static" >> "$GITHUB_ENV"
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: pip install "maturin==1.12.*"
      - run: release/build ${{ matrix.target }} wheels
      - name: Install the wheel, and run its binary
        run: pip install --no-index wheels/*.whl && skillway list examples/skills
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: wheels

  draft:
    needs: [installs, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: files
          merge-multiple: true
      - run: python3 release/pack.py files "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes files/*
        env:
          GH_TOKEN: ${{ github.token }}
