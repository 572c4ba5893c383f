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
# These peers pin many packages, so each gets an environment of its own.
install_peer() {
    [ -e ".tools/$1/bin/$1" ] || { python -m venv ".tools/$1" && ".tools/$1/bin/pip" install --quiet "$2"; }
}
[[ " $* " != *" nightly_alerts "* ]] || install_peer otava apache-otava==0.8.0
[[ " $* " != *" bisection "* || -n ${ASV:-} ]] || install_peer asv asv==0.6.6
if [[ " $* " =~ load_(chunks|beside_aiperf) && -z ${AIPERF:-} ]]; then
    install_peer aiperf aiperf==0.13.0
    export AIPERF=$PWD/.tools/aiperf/bin/aiperf
fi

echo "| Measure | Result | Target | | Detail |"
echo "|---|---|---|---|---|"
failed=()
for name in "$@"; do
    python "benchmarks/$name.py" || failed+=("$name")
done
[ ${#failed[@]} = 0 ] || { echo "These benchmarks failed: ${failed[*]}" >&2; exit 1; }
