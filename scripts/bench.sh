#!/usr/bin/env bash
# Run the benchmarks that are named, or all of them, and print one Markdown table.
set -euo pipefail
cd "$(dirname "$0")/.."

# These simulate, sleep or count verdicts, so they run side by side. Each of the rest has the machine to itself.
together=(stopping capacity_simulated suites_simulated memory_verdicts nightly_alerts bisection_simulated loop_simulated time_to_verdict_asleep layouts slow_starts)
[ $# -gt 0 ] || set -- "${together[@]}" functions_under_load pytest_suite suites function_times library_times drifting_load \
    time_to_verdict power ranking stopping_under_load overhead page_cache lockstep explain bisection optimisation_loop \
    prefect_cost remote_cost shards verify_speed report_scale sanitizer_log monitor_cost spark_audit history_scale \
    harness_rows many_inputs guard_cost fairness_cost lockstep_footprints install_time kept_sources \
    load_accuracy load_chunks load_beside_aiperf load_false_verdicts capacity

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
failed=() alone=()
declare -A started
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
for name in "$@"; do
    if [[ " ${together[*]} " == *" $name "* ]]; then
        mkdir "$scratch/$name"
        BENCHSEAL_LOCK_DIR=$scratch/$name python "benchmarks/$name.py" >"$scratch/$name.md" &
        started[$name]=$!
    else
        alone+=("$name")
    fi
done
for name in "${!started[@]}"; do
    wait "${started[$name]}" || failed+=("$name")
    cat "$scratch/$name.md"
done
for name in "${alone[@]}"; do
    echo "$name, after $((SECONDS / 60)) minutes" >&2
    python "benchmarks/$name.py" || failed+=("$name")
done
[ ${#failed[@]} = 0 ] || { echo "These benchmarks failed: ${failed[*]}" >&2; exit 1; }
