# Puts lab-gate's verdict on the pull request. Written by `lab init`.
# This workflow can write, so it runs only the default branch's code, and reads the artifact only as text.
name: lab-comment

on:
  workflow_run:
    workflows: [lab-gate]
    types: [completed]

permissions:
  actions: read
  contents: read
  pull-requests: write

concurrency: lab-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_sha }}

jobs:
  lab-comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure", "timed_out"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        continue-on-error: true # the comment then says that there is no result
        with:
          name: lab-verdict
          path: ${{ runner.temp }}/lab-verdict
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - run: bash .ci/lab-ci comment "$RUNNER_TEMP/lab-verdict/verdict.json"
        env:
          LAB_TOKEN: ${{ github.token }}
