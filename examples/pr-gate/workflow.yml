# Save as .github/workflows/performance.yml. Put benchseal's repository and a tag in place of OWNER and TAG.
name: performance
on:
  pull_request:
  merge_group:
permissions:
  contents: read
  pull-requests: write # for the comment alone
concurrency: # so that an older run cannot overwrite a newer one's comment
  group: performance-${{ github.ref }}
  cancel-in-progress: true
jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/benchseal@TAG
        with:
          build: cc -O2 primes.c -o primes
          command: ./primes 200000
          no-worse-than: "0.03"
