
// Added by benchseal. Lists a benchmark, or times one slice of it with criterion's own `Bencher` and exits.
// Returns false when benchseal did not start the program.
fn benchseal_slice<M: Measurement, T: ?Sized>(
    id: &BenchmarkId,
    routine: &mut dyn Routine<M, T>,
    criterion: &Criterion<M>,
    parameter: &T,
) -> bool {
    let wanted = match std::env::var("BENCHSEAL_CRITERION_ID") {
        Ok(wanted) => wanted,
        Err(_) => return false,
    };
    if wanted.is_empty() {
        println!("\nbenchseal-id {}", serde_json::to_string(id.id()).unwrap());
    } else if wanted == id.id() {
        let count: u64 = std::env::var("BENCHSEAL_CRITERION_ITERATIONS").unwrap().parse().unwrap();
        // The first batch warms the caches and the allocator.
        let mut totals = routine.bench(&criterion.measurement, &[(count + 3) / 4, count], parameter);
        let unit = criterion.measurement.formatter().scale_for_machines(&mut totals);
        println!("\nbenchseal-slice {} {}", totals[1], unit);
        std::process::exit(0);
    }
    true
}
