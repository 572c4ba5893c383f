// Lists benchmarks, or answers benchseal's requests for slices of them, inside vitest's worker.

import { appendFileSync } from 'node:fs'
import { connect } from 'node:net'
import { relative } from 'node:path'
import { performance, PerformanceObserver } from 'node:perf_hooks'
import { createInterface } from 'node:readline'
import { setImmediate } from 'node:timers/promises'
import { getHeapSpaceStatistics } from 'node:v8'

export const job = JSON.parse(process.env.BENCHSEAL_VITEST_JOB)

// These are CPU time, so that a busy machine gets as far as a quiet one.
const WARM_UP_MS = 100 // vitest's default
const SHORT_SURVEY_MS = 100 // enough when little outlives the young generation
const LONG_SURVEY_MS = 500 // how long vitest itself measures
const PATIENCE = 10 // a benchmark that waits gets so many times as long on the clock
const OLD_BYTES = 1 << 20

/** Return the project and file of a task, and its titles from the outermost `describe` inwards. */
export function describe(task) {
  const titles = []
  for (let each = task; each && each !== task.file; each = each.suite) titles.unshift(each.name)
  const file = relative(job.folder, task.file.filepath).replaceAll('\\', '/')
  return { project: task.file.projectName ?? '', file, titles }
}

/** Add benchmarks to the listing. */
export function list(rows) {
  appendFileSync(job.list, rows.map((row) => `${JSON.stringify(row)}\n`).join(''))
}

/** Return a function that says whether the process has yet to work for so many milliseconds from now. */
function startTimer() {
  const [cpu, began] = [process.cpuUsage(), performance.now()]
  return (limit) => {
    const { user, system } = process.cpuUsage(cpu)
    return (user + system) / 1e3 < limit && performance.now() - began < PATIENCE * limit
  }
}

/** Warm a benchmark up as it asks, and for long enough that the JIT has compiled it. */
async function warmUp(benchmark) {
  const isWithin = startTimer()
  await benchmark.warmUp()
  for (let iterations = 1; isWithin(WARM_UP_MS); iterations *= 2) await benchmark.run(iterations)
}

function oldBytes() {
  const old = getHeapSpaceStatistics().filter((space) => /^(old|large_object)_space$/.test(space.space_name))
  return old.reduce((sum, space) => sum + space.space_used_size, process.memoryUsage().external)
}

/** Run slices for a while, and return how often each kind of garbage collection came, and what it cost. */
async function surveyCollections(benchmark, iterations) {
  const kinds = new Map()
  const observer = new PerformanceObserver((entries) => {
    for (const { detail, duration } of entries.getEntries()) {
      const kind = kinds.get(detail.kind) ?? { count: 0, seconds: 0 }
      kinds.set(detail.kind, { count: kind.count + 1, seconds: kind.seconds + duration / 1e3 })
    }
  })
  observer.observe({ entryTypes: ['gc'] })
  const began = performance.now()
  const isWithin = startTimer()
  const before = oldBytes()
  let done = 0
  let limit = SHORT_SURVEY_MS
  while (isWithin(limit)) {
    done += (await benchmark.run(iterations)).iterations
    if (Math.abs(oldBytes() - before) > OLD_BYTES) limit = LONG_SURVEY_MS
  }
  const seconds = (performance.now() - began) / 1e3
  await setImmediate() // the first queues the entries, and the second delivers them
  await setImmediate()
  observer.disconnect()
  return { iterations: done, seconds, collections: [...kinds.values()] }
}

/** Answer requests until the connection closes. Each benchmark has `warmUp()` and `run(iterations)`. */
export async function serve(benchmarks) {
  const [port, token] = process.env.BENCHSEAL_SUITE_WORKER.split(' ')
  const socket = connect({ host: '127.0.0.1', port: Number(port), noDelay: true })
  socket.write(`${token}\n`)
  const warm = new Set()
  for await (const line of createInterface({ input: socket })) {
    const { index, iterations, survey } = JSON.parse(line)
    const benchmark = benchmarks[index]
    let reply
    try {
      if (!warm.has(index)) await warmUp(benchmark)
      warm.add(index)
      reply = await (survey ? surveyCollections(benchmark, iterations) : benchmark.run(iterations))
    } catch (error) {
      reply = { error: String(error) }
    }
    socket.write(`${JSON.stringify(reply)}\n`)
  }
}
