#!/usr/bin/env bash
# Install under .tools/ the real programs that the slow tests run against. Linux x86-64, with micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p .tools/bin

# provide PREFIX "PROGRAM..." PACKAGE...
provide() {
    local prefix=$PWD/.tools/$1 programs=$2 program
    shift 2
    for program in $programs; do
        [ -e ".tools/bin/$program" ] && continue
        if [ ! -e "$prefix/bin/$program" ]; then
            command -v micromamba >/dev/null || { echo "make tools needs micromamba on PATH." >&2; exit 2; }
            micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$@"
        fi
        ln -sfn "$prefix/bin/$program" ".tools/bin/$program"
    done
}

provide servers "minio llama-server llama-bench docker-compose actionlint" \
    minio-server 'llama.cpp=*=cpu*' docker-compose actionlint
provide profilers "ncu compute-sanitizer go" nsight-compute cuda-sanitizer-api go
provide ssh sshd openssh  # the system's package would start a server
provide old-python python3.9 python=3.9

# For the suites' drivers. Debian has Google Benchmark 1.7, and 1.8 changed its flags; vitest 5 needs a new Node.
# These stay off PATH, and the tests that want them add them.
if [ ! -e .tools/suites/bin/node ]; then
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$PWD/.tools/suites" \
        nodejs=24 benchmark=1.9
fi
for version in 4 5; do
    [ -e ".tools/vitest-$version/node_modules/vitest" ] ||
        PATH=$PWD/.tools/suites/bin:$PATH npm install --silent --no-audit --no-fund \
            --prefix ".tools/vitest-$version" "vitest@$version"
done
