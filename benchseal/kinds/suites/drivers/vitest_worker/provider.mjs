// For vitest 5, where benchmarks exist only while their test runs. One process stays inside one call of
// `run` or `compare`, with the test's fixtures up, and serves the benchmarks of that call.

import { createRequire } from 'node:module'
import { performance } from 'node:perf_hooks'
import { pathToFileURL } from 'node:url'

import { describe, job, list, serve } from './serve.mjs'

const { Bench } = await import(pathToFileURL(createRequire(job.vitest).resolve('tinybench')).href)
const now = performance.now.bind(performance)
const BRIEFLY = { time: 5, iterations: 1, warmupTime: 5, warmupIterations: 1 } // the test needs some result
const calls = new Map()

async function run({ name, fn, fnOpts }, options) {
  const [task] = await new Bench({ ...options, now, throws: true }).add(name, fn, fnOpts).run()
  return { ...task.result, name }
}

export default {
  async run({ test, registrations, options }) {
    const call = calls.get(test.id) ?? 0
    calls.set(test.id, call + 1)
    if (job.list) {
      const { titles, ...place } = describe(test)
      const rowOf = ({ name }, index) => ({ ...place, titles: [...titles, name], test: test.id, call, index })
      list(registrations.map(rowOf))
    } else if (call === Number(job.call)) {
      await serve(
        registrations.map((each) => ({
          warmUp: () => run(each, { ...options, time: 0, iterations: 1 }),
          async run(iterations) {
            const { latency } = await run(each, { ...options, time: 0, iterations, warmup: false })
            return { seconds: latency.mean / 1e3, iterations: latency.samplesCount }
          },
        })),
      )
      test.context.skip()
    }
    const results = []
    for (const each of registrations) results.push(await run(each, { ...options, ...BRIEFLY }))
    return results
  },
}
