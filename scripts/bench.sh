#!/usr/bin/env bash
# Run the benchmarks that are named, or all of them, and print one Markdown table.
set -euo pipefail
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- stopping time_to_verdict power drifting_load stopping_under_load lockstep overhead \
    prefect_cost verify_speed report_scale sanitizer_log \
    page_cache monitor_cost spark_audit nightly_alerts history_scale harness_rows many_inputs \
    guard_cost install_time layouts load_accuracy load_chunks load_beside_aiperf load_false_verdicts \
    explain kept_sources bisection_simulated bisection function_times functions_under_load pytest_suite

for peer in hyperfine vmtouch cc; do
    command -v $peer >/dev/null || { echo "The benchmarks need $peer; install it first." >&2; exit 2; }
done
if [[ " $* " == *" nightly_alerts "* && ! -e .tools/otava/bin/otava ]]; then
    python -m venv .tools/otava # it pins many packages, so it gets an environment of its own
    .tools/otava/bin/pip install --quiet apache-otava==0.8.0
fi
if [[ " $* " =~ load_(chunks|beside_aiperf) && -z ${AIPERF:-} ]]; then
    export AIPERF=$PWD/.tools/aiperf/bin/aiperf
    [ -e "$AIPERF" ] || { python -m venv .tools/aiperf && .tools/aiperf/bin/pip install --quiet aiperf==0.13.0; }
fi

echo "| Measure | Result | Target | | Detail |"
echo "|---|---|---|---|---|"
for name in "$@"; do
    python "benchmarks/$name.py"
done
