// For vitest 3 and 4, where `bench` declares a benchmark. One process serves all those of a file.

import * as vitest from 'vitest'

import { describe, job, list, serve } from './serve.mjs'

// Version 4.1 moved these.
const moved = vitest.BenchmarkRunner
const Runner = moved ?? (await import('vitest/runners')).NodeBenchmarkRunner
const { getBenchFn, getBenchOptions } = moved ? vitest.TestRunner : await import('vitest/suite')

function benchmarksOf(suite) {
  return suite.tasks
    .filter((task) => task.mode === 'run' || task.mode === 'queued')
    .flatMap((task) => (task.type === 'suite' ? benchmarksOf(task) : task.meta.benchmark ? [task] : []))
}

export default class extends Runner {
  async runSuite(file) {
    const declared = benchmarksOf(file)
    if (job.list) return list(declared.map((each, index) => ({ ...describe(each), index })))
    const { Bench, Task } = await this.importTinybench()
    const taskOf = (each, options) =>
      new Task(new Bench({ ...getBenchOptions(each), ...options, throws: true }), each.name, getBenchFn(each))
    await serve(
      declared.map((each) => ({
        warmUp: () => taskOf(each, {}).warmup(),
        async run(iterations) {
          const { result, runs } = await taskOf(each, { time: 0, iterations }).run()
          return { seconds: result.mean / 1e3, iterations: runs }
        },
      })),
    )
  }
}
