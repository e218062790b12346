# Ends and starts jobs of branchrun while no dispatcher is alive, removes old ones, and keeps the `ledger` branch.
# `branchrun init` writes this file into a state repo, and overwrites any edit.
name: branchrun poll

on:
  # init: schedule
  workflow_dispatch:

permissions: {}

concurrency:
  group: branchrun-poll

jobs:
  poll:
    name: poll
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write # Job branches and the ledger.
      actions: write # Reading runs, and starting jobs.
      issues: write # Asking about held jobs.
    env:
      PYTHONPATH: ${{ github.workspace }}/branchrun/code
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
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --no-compile \
            --requirement branchrun/code/dispatcher/shipped/requirements.txt

      - name: Reconcile, remove old jobs and publish the ledger
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_STATE_REPO: ${{ github.repository }}
          XDG_CONFIG_HOME: ${{ github.workspace }}
          # A heartbeat follows its branch in a private repo with that repo's secret.
          # init: secrets
        run: |
          export BRANCHRUN_HOME="$RUNNER_TEMP/home"
          "$RUNNER_TEMP/venv/bin/python" -P -m dispatcher gc >/dev/null
          "$RUNNER_TEMP/venv/bin/python" -P -m dispatcher poll --publish
