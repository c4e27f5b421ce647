# Measures each pull request against its target branch. Written by `lab init`. Require the check "lab-verdict".
# The pull request's code runs here: give this workflow no secret and no permission to write.
name: lab-gate

on: pull_request

permissions:
  contents: read
  pull-requests: read

concurrency:
  group: lab-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  LAB_PR: ${{ github.event.pull_request.number }}
  LAB_HEAD: ${{ github.event.pull_request.head.sha }}

jobs:
  lab-measure:
    strategy:
      fail-fast: false
      matrix:
        label: ["ubuntu-24.04"]
    runs-on: ${{ matrix.label }}
    timeout-minutes: 90
    env:
      LAB_LABEL: ${{ matrix.label }}
      STORE_KEY: lab:${{ github.event.pull_request.number }}:${{ matrix.label }}
    steps:
      - name: Check out the target branch, whose lab.toml and scripts apply
        uses: actions/checkout@v6
        with:
          ref: refs/heads/${{ github.base_ref }}
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - name: Install lab
        run: "ci/install"
      - name: Fetch the pull request and its waivers
        run: bash .ci/lab-ci prepare
        env:
          LAB_TOKEN: ${{ github.token }}
      - name: Restore the rounds of earlier attempts
        uses: actions/cache/restore@v5
        with:
          path: .lab/stores
          key: ${{ env.STORE_KEY }}:${{ github.run_id }}:${{ github.run_attempt }}
          restore-keys: "${{ env.STORE_KEY }}:"
      # From here on, no step may be given a credential.
      - name: Measure
        id: measure
        run: bash .ci/lab-ci measure
      - name: Keep the rounds for the next attempt
        if: always() && steps.measure.outcome != 'skipped'
        uses: actions/cache/save@v5
        with:
          path: .lab/stores
          key: ${{ env.STORE_KEY }}:${{ github.run_id }}:${{ github.run_attempt }}
      - name: Upload the report and JUnit
        if: always() && steps.measure.outcome != 'skipped'
        uses: actions/upload-artifact@v7
        with:
          name: lab-result-${{ strategy.job-index }}
          path: .lab/results
          include-hidden-files: true
          overwrite: true

  lab-verdict:
    needs: lab-measure
    if: always() # a skipped check would count as passed
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          ref: refs/heads/${{ github.base_ref }}
          persist-credentials: false
      # Not into the checkout, since the pull request's code may have written these files.
      - uses: actions/download-artifact@v8
        with:
          pattern: lab-result-*
          merge-multiple: true
          path: ${{ runner.temp }}/.lab/results
      - name: Merge the verdicts
        working-directory: ${{ runner.temp }}
        run: bash "$GITHUB_WORKSPACE/.ci/lab-ci" verdict
        env:
          LAB_JOBS_RESULT: ${{ needs.lab-measure.result }}
          LAB_LABELS: >-
            ["ubuntu-24.04"]
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: lab-verdict
          path: ${{ runner.temp }}/.lab/verdict.json
          include-hidden-files: true
          overwrite: true
