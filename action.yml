name: benchseal gate
description: Fail a pull request that is shown to be slower than its base, and keep the sealed evidence.
inputs:
  command:
    description: >-
      What to time, in a checkout of each revision. {here} is the workspace's own folder. Without one, the
      repository's benchmark suite is found, built and compared.
    default: ""
  build:
    description: Run first in each checkout, untimed.
    default: ""
  no-worse-than:
    description: The slowdown to allow, as a fraction. By default 0.03, or for a suite what benchseal.toml says.
    default: ""
  fail-on:
    description: >-
      With "unbounded", a slowdown that is shown fails, and so does noise that could hide one of 10%, or of three times
      the limit if that is more. With "refuted" noise never fails, and with "undecided" it always does.
    default: unbounded
  arguments:
    description: More flags for `benchseal compare`, or for `benchseal suite` if there is no command, split as a shell would split them.
    default: ""
  base:
    description: >-
      The revision to compare with. By default the pull request's target, the merge queue's base, or the commit
      before a push.
    default: ""
  working-directory:
    description: The folder of the repository in which the commands run.
    default: "."
  name:
    description: Names the comment and the artifact. Each gate of a workflow needs its own.
    default: benchseal
  comment:
    description: Whether to keep a comment on the pull request.
    default: "true"
  token:
    description: For the comment only. One that cannot write is no failure.
    default: ${{ github.token }}
outputs:
  status:
    description: The worst claim's status (holds, undecided or refuted), or "error" when the run did not complete.
    value: ${{ steps.gate.outputs.status }}
  archive:
    description: The path of the sealed run, for `benchseal verify`.
    value: ${{ steps.gate.outputs.archive }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.12"
        update-environment: false # the benchmark keeps the job's own Python
    - id: environment
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # This Python looks for its library where it was built, which in a container or on a self-hosted
        # runner is not where it is. A private copy gets the right path: LD_LIBRARY_PATH would reach the benchmark.
        venv="$RUNNER_TEMP/benchseal-env" lib="${PYTHON%/bin/*}/lib"
        rm -rf "$venv"
        if [[ $OSTYPE == linux* && $(ldd "$PYTHON") != *"$lib/libpython"* ]]; then
          export LD_LIBRARY_PATH="$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
          "$PYTHON" -I -m venv --copies "$venv"
          "$venv/bin/python" -I -m pip install --quiet patchelf==0.19.3.0
          "$venv/bin/patchelf" --force-rpath --set-rpath "$lib" "$venv"/bin/python*
        else
          "$PYTHON" -I -m venv "$venv"
        fi
    - id: install
      shell: bash
      run: |
        # uv comes from pip because setup-uv would change the job's PATH and variables, which the benchmark inherits.
        cd "$GITHUB_ACTION_PATH"
        bin="$RUNNER_TEMP/benchseal-env/bin"
        "$bin/python" -I -m pip install --quiet --constraint constraints.txt uv
        "$bin/uv" pip install --quiet --python "$bin/python" --constraint constraints.txt .
    - id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_COMMAND: ${{ inputs.command }}
        GATE_BUILD: ${{ inputs.build }}
        GATE_NO_WORSE_THAN: ${{ inputs.no-worse-than }}
        GATE_FAIL_ON: ${{ inputs.fail-on }}
        GATE_ARGUMENTS: ${{ inputs.arguments }}
        GATE_BASE: ${{ inputs.base }}
      run: |
        "$RUNNER_TEMP/benchseal-env/bin/python" -I "$GITHUB_ACTION_PATH/scripts/gate.py" measure
    - if: ${{ !cancelled() && steps.gate.outputs.archive }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.gate.outputs.archive }}
        overwrite: true
    - id: comment
      if: ${{ !cancelled() && steps.gate.outputs.markdown && inputs.comment == 'true' }}
      shell: bash
      env:
        GATE_MARKDOWN: ${{ steps.gate.outputs.markdown }}
        GATE_NAME: ${{ inputs.name }}
        GATE_TOKEN: ${{ inputs.token }}
      run: |
        "$RUNNER_TEMP/benchseal-env/bin/python" -I "$GITHUB_ACTION_PATH/scripts/gate.py" comment
