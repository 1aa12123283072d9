# Not yet run: it has only been checked with actionlint.
#
# A tag makes a draft release with a wheel and a binary for each platform. It publishes to no registry.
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
      - run: PATH="$RUNNER_TEMP/bin:$PATH" .ci/install

  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --profile dist --out dist
      - name: Run the wheel's binary, and pack it
        run: |
          mkdir assets unpacked
          cp dist/*.whl assets/
          python -m zipfile --extract dist/*.whl unpacked
          cp unpacked/*.data/scripts/skillway* LICENSE-* unpacked/
          cd unpacked
          chmod +x skillway skillway.exe 2>/dev/null || true
          ./skillway list ../examples/skills
          tar czf "../assets/skillway-$GITHUB_REF_NAME-$RUNNER_OS-$RUNNER_ARCH.tar.gz" LICENSE-* "$(basename ./*.data/scripts/skillway*)"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: assets

  draft:
    needs: [installs, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
