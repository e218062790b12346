# Ends and starts jobs of branchrun while no dispatcher is alive, removes old ones, and keeps the `ledger` branch.
# `branchrun init` writes this file into a state repo, and overwrites any edit.
name: branchrun poll

on:
  # init: schedule
  workflow_dispatch:
  # GitHub can take a day to register a workflow that no event has reached. This one skips the job, so it is free.
  push:
    branches-ignore: ["job/**"]
    paths: [.github/workflows/branchrun-poll.yml]

permissions: {}

jobs:
  poll:
    name: poll
    if: github.event_name != 'push'
    runs-on: ubuntu-slim
    timeout-minutes: 15
    concurrency:
      group: branchrun-poll
    permissions:
      contents: write # Job branches and the ledger.
      actions: write # Reading runs, and starting jobs.
      checks: read # Learning why a run died before its first job.
      issues: write # Asking about held jobs.
    env:
      PYTHONPATH: ${{ github.workspace }}/branchrun/code
      NOTIFIES: ${{ secrets.BRANCHRUN_NOTIFY != '' }}
    steps:
      - name: Fetch the code that init installed
        id: setup-code
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          credentials=$(printf 'x-access-token:%s' "$GITHUB_TOKEN" | base64 | tr -d '\n')
          git init --quiet .
          GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_VALUE_0="Authorization: Basic $credentials" \
            git fetch --quiet --depth 1 "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git" "$GITHUB_SHA"
          git -c advice.detachedHead=false checkout --quiet --force FETCH_HEAD

      - name: Install its pinned requirements
        id: setup-python
        run: bash branchrun/code/dispatcher/shipped/install.sh requirements.txt

      # Jobs run without it, and only the notifications are lost.
      - name: Install Apprise, if there is somebody to notify
        id: setup-notify
        if: env.NOTIFIES == 'true'
        continue-on-error: true
        timeout-minutes: 2
        run: bash branchrun/code/dispatcher/shipped/install.sh requirements-notify.txt

      - name: Remove old jobs
        timeout-minutes: 6
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_NOTIFY: ${{ secrets.BRANCHRUN_NOTIFY }}
          # Pull requests, labels and a heartbeat's branch are reached with their repo's secret.
          # init: secrets
        run: exec "$RUNNER_TEMP/venv/bin/python" -P -m dispatcher.entry.workflow gc

      # Jobs depend on this, so it runs even if the step before has failed.
      - name: Reconcile and publish the ledger
        if: ${{ !cancelled() && steps.setup-python.outcome == 'success' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_NOTIFY: ${{ secrets.BRANCHRUN_NOTIFY }}
          # init: secrets
        run: exec "$RUNNER_TEMP/venv/bin/python" -P -m dispatcher.entry.workflow poll
