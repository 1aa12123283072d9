#!/bin/sh
# Installs Skillway's binary for this machine into ~/.local/bin, or into SKILLWAY_INSTALL_DIR.
#
# It downloads from the release that it came with, or from SKILLWAY_DOWNLOAD_URL, and checks the archive's SHA-256.
set -eu

fail() {
  echo "error: $1" >&2
  exit 1
}

# The script is one function, so that a download which breaks off runs nothing.
main() {
  release=${SKILLWAY_DOWNLOAD_URL:-@RELEASE_URL@}
  folder=${SKILLWAY_INSTALL_DIR:-$HOME/.local/bin}
  case $(uname -s) in
    Linux) system=linux ;;
    Darwin) system=darwin ;;
    *) fail "this script is for Linux and macOS; on Windows, use the npm package, the wheel or the zip archive" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) processor=x64 ;;
    aarch64 | arm64) processor=arm64 ;;
    *) fail "there is no binary for $(uname -m); build Skillway with Cargo" ;;
  esac
  archive=skillway-$system-$processor.tar.gz

  mkdir -p "$folder"
  # It lies beside the program, so that the last step is one rename.
  scratch=$(mktemp -d "$folder/.skillway-install.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  for file in "$archive" SHA256SUMS; do
    curl --fail --silent --show-error --location --output "$scratch/$file" "$release/$file" ||
      fail "$release/$file cannot be downloaded; nothing was installed"
  done
  if command -v sha256sum >/dev/null; then
    sum=$(cd "$scratch" && sha256sum "$archive")
  else
    sum=$(cd "$scratch" && shasum -a 256 "$archive")
  fi
  grep -qxF "$sum" "$scratch/SHA256SUMS" || fail "$archive does not match its checksum; nothing was installed"

  tar -xzf "$scratch/$archive" -C "$scratch" skillway
  version=$("$scratch/skillway" --version) || fail "the binary does not run on this machine; nothing was installed"
  mv -f "$scratch/skillway" "$folder/skillway"
  echo "Installed $version as $folder/skillway."
  case :$PATH: in
    *:"$folder":*) echo "Next, run: skillway setup" ;;
    *) echo "Add $folder to your PATH, and then run: skillway setup" ;;
  esac
}

main
