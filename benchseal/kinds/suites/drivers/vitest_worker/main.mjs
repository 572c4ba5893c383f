// Starts the project's own vitest with benchseal's runner (versions 3 and 4) or provider (5 and later).
// Its one argument is JSON: {list, filters} lists benchmarks into a file, and {project, file, test} serves them.

import { appendFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join, resolve } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'

const job = { ...JSON.parse(process.argv[2]), folder: process.cwd() }
const require = createRequire(join(job.folder, 'package.json'))
const manifest = require.resolve('vitest/package.json')
const major = Number.parseInt(require(manifest).version)
if (major < 3) {
  console.error(`vitest ${major} is too old to slice. Upgrade it, or use --command with its --outputJson.`)
  process.exit(1)
}
job.vitest = manifest
process.env.BENCHSEAL_VITEST_JOB = JSON.stringify(job)
process.env.TEST = process.env.VITEST = 'true' // as its command line does
process.env.NODE_ENV ??= 'test'

const { createVitest } = await import(new URL('dist/node.js', pathToFileURL(manifest)))
// No caches: their files differ between checkouts, so no benchmark would be seen as unchanged.
const options = { watch: false, cache: false, coverage: { enabled: false }, fileParallelism: false }
const vitest = await (major < 5
  ? createVitest('benchmark', { ...options, benchmark: { reporters: [{}] } })
  : createVitest({ ...options, benchmarkOnly: true, fsModuleCache: false, reporters: [{}] }))
const beside = (name) => fileURLToPath(new URL(name, import.meta.url))
for (const { config } of vitest.projects) {
  config.testTimeout = 0 // a test lasts for as long as it is measured
  if (major < 5) config.runner = beside('runner.mjs')
  else config.benchmark.provider = beside('provider.mjs')
}

let files = await vitest.globTestSpecifications(job.list ? job.filters : [job.file])
files = files.filter(({ project }) => !project.config.browser?.enabled)
if (!job.list) {
  files = files
    .filter(({ project, moduleId }) => project.name === job.project && resolve(moduleId) === resolve(job.file))
    .map((each) => (job.test ? each.project.createSpecification(each.moduleId, { testIds: [job.test] }) : each))
}
await (vitest.standalone ?? vitest.init).call(vitest)
const { testModules, unhandledErrors } = await vitest.runTestSpecifications(files)

const errors = [...unhandledErrors]
for (const module of testModules) {
  for (const suite of [module, ...module.children.allSuites()]) errors.push(...suite.errors())
  for (const test of module.children.allTests('failed')) {
    if (!job.list) errors.push(...test.result().errors)
    else {
      const { describe } = await import('./serve.mjs')
      appendFileSync(job.list, `${JSON.stringify({ ...describe(test.task), test: test.id, failed: true })}\n`)
    }
  }
}
for (const error of errors) console.error(error.stack ?? error.message ?? error)
await vitest.close()
process.exit(errors.length ? 1 : 0)
