#!/usr/bin/env bash
# Run the portable tests under Wine 10 with Windows Python.
#
#   scripts/wine-test.sh [PYTEST_ARGUMENT...]   those tests; by default, all the portable ones
#   scripts/wine-test.sh --python ARGUMENT...   Windows Python itself, in the checkout
#
# Needs x86-64 Linux, root (for debootstrap and chroot), debootstrap and micromamba. The first call
# sets up .tools/wine, which later calls reuse; delete that folder to start again.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
home=$checkout/.tools/wine

# Prefect is left out: nothing that is promised on Windows may need it.
# pip does not follow a requirement that only Windows has, hence colorama.
mapfile -t packages < <(sed -n '/^dependencies = \[/,/^]/s/^ *"\(.*\)",$/\1/p' "$checkout/pyproject.toml" | grep -v '^prefect')
packages+=(colorama hypothesis markdown-it-py pytest pytest-timeout scipy)

fail() {
    echo "wine-test: $*" >&2
    exit 2
}

# Run a step unless it has finished before, so that an interrupted set-up carries on where it stopped.
once() {
    [ -e "$home/$1.done" ] && return
    echo "wine-test: $1" >&2
    "$1"
    touch "$home/$1.done"
}

# Wine 8, as in Debian 12 and Ubuntu 22.04, cannot load pydantic; Debian 13 has Wine 10.
install_wine() {
    command -v debootstrap >/dev/null || fail "debootstrap is missing; install it with apt."
    rm -rf --one-file-system "$home/debian"
    unshare --mount debootstrap --variant=minbase --include=wine,wine64 trixie "$home/debian" \
        ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
}

install_python() {
    command -v micromamba >/dev/null || fail "micromamba is missing; install it and put it on PATH."
    rm -rf "$home/python"
    micromamba create --yes --platform win-64 --prefix "$home/python" \
        --override-channels --channel conda-forge python=3.11
}

install_packages() {
    local pins=()
    [ -e "$checkout/constraints.txt" ] && pins=(--constraint "$checkout/constraints.txt")
    python3 -m pip install --quiet --upgrade --no-compile --no-warn-conflicts --only-binary=:all: \
        --platform win_amd64 --python-version 3.11 --target "$home/python/Lib/site-packages" \
        "${pins[@]}" "${packages[@]}"
    # bagit is pure Python, but its current release has no wheel.
    python3 -m pip install --quiet --upgrade --no-compile --no-deps --target "$home/python/Lib/site-packages" \
        "${pins[@]}" bagit
}

# The namespaces take the mounts and every Wine process with them, however this ends.
# Wine's own C runtime lacks functions that NumPy calls, so Python gets Microsoft's, which conda installs.
inside() {
    mkdir -p "$home/debian/checkout" "$home/debian/python"
    # shellcheck disable=SC2016
    unshare --mount --pid --fork --kill-child bash -euc '
        root=$1/debian
        mount -t proc proc "$root/proc"
        mount --rbind /dev "$root/dev"
        mount --rbind /sys "$root/sys"
        mount --bind "$1/python" "$root/python"
        mount --bind "$2" "$root/checkout"
        shift 2
        chroot "$root" env -i --chdir=/checkout HOME=/root PATH=/usr/bin LANG=C.UTF-8 WINEDEBUG=-all \
            XDG_RUNTIME_DIR=/tmp WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=;ucrtbase=native,builtin" \
            WINEPATH="Z:\\python;Z:\\python\\Library\\bin" \
            PYTHONPATH="Z:\\checkout" PYTHONPYCACHEPREFIX="Z:\\var\\cache\\python" "$@"
    ' inside "$home" "$checkout" "$@"
}

create_prefix() {
    inside sh -c 'wine wineboot --init && wineserver --wait'
}

[ "$(id -u)" = 0 ] || fail "debootstrap and chroot need root; run this with sudo."
mkdir -p "$home"
exec 9>"$home/lock"
flock 9 # two calls would share one Wine server across process namespaces
once install_wine
once install_python
wanted=$(echo "${packages[*]}" | cat - "$checkout/constraints.txt" | cksum)
[ "$(cat "$home/install_packages.done" 2>/dev/null)" = "$wanted" ] || rm -f "$home/install_packages.done"
once install_packages
echo "$wanted" >"$home/install_packages.done"
once create_prefix

if [ "${1-}" = --python ]; then
    shift
else
    [ $# -gt 0 ] || set -- -m 'not slow' tests/{spark,config,process,runner,freeze,kinds/commands,kinds/harness,store,bundle,cli}
    # The S3 tests need moto, which is not installed here.
    set -- -m pytest -p no:cacheprovider --ignore-glob 'tests/store/test_s3*.py' "$@"
fi
# Wine gives Python usable standard streams only when they are pipes or a terminal.
true | inside wine 'Z:\python\python.exe' "$@" 2>&1 | cat
