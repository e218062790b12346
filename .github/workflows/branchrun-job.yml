# Runs jobs of branchrun. `branchrun init` writes this file into a state repo, and overwrites any edit.
name: branchrun job
# A poller finds a run by the ticket at the start of its title.
run-name: "${{ inputs.jobs && format('{0}: {1}', inputs.ticket, inputs.jobs) || 'Register the workflow' }}"

on:
  workflow_dispatch:
    inputs:
      jobs:
        description: Job ids, with spaces between them
        required: true
        type: string
      ticket:
        description: Names this dispatch
        required: false
        type: string
  # GitHub can take a day to register a workflow that no event has reached. This one skips the job, so it is free.
  push:
    branches-ignore: ["job/**"]
    paths: [.github/workflows/branchrun-job.yml]

permissions: {}

# There is no concurrency group: GitHub would cancel the runs that wait in it. A job's claim keeps out duplicates.
jobs:
  run:
    name: run
    if: github.event_name != 'push'
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    permissions:
      contents: write # Claims and results.
      actions: write # Starting the jobs that these have unblocked.
      checks: read # Learning why a run died before its first job.
      issues: write # Asking about held jobs.
    env:
      PYTHONPATH: ${{ github.workspace }}/branchrun/code
      NOTIFIES: ${{ secrets.BRANCHRUN_NOTIFY != '' }}
      BRANCHRUN_JOBS: ${{ inputs.jobs }}
      BRANCHRUN_TICKET: ${{ inputs.ticket }}
      # init: public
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

      # `apt-get update` fails or stalls when any one source does, and the install may well work without it.
      - name: Make sure that bubblewrap can start
        id: setup-sandbox
        timeout-minutes: 5
        run: |
          works() { bwrap --unshare-all --unshare-user --ro-bind / / --proc /proc --dev /dev true; }
          if ! command -v bwrap >/dev/null; then
            sudo -n timeout --kill-after 5 60 apt-get -qq update || true
            sudo -n timeout --kill-after 5 180 apt-get -qq -o DPkg::Lock::Timeout=90 install bubblewrap
          fi
          works 2>/dev/null || sudo -n sysctl --write kernel.apparmor_restrict_unprivileged_userns=0 || true
          works

      # Without a sandbox the runner claims nothing, and says why.
      # The program that it is given finds it further jobs of their group.
      # With exec, a cancel's signals reach the runner and not only the shell.
      - name: Run the jobs
        if: ${{ !cancelled() && steps.setup-python.outcome == 'success' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_NOTIFY: ${{ secrets.BRANCHRUN_NOTIFY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          NVIDIA_API_KEY: ${{ secrets.NVIDIA_API_KEY }}
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}
          # init: secrets
        run: exec "$RUNNER_TEMP/venv/bin/python" -P -m runner run dispatcher.entry.refill

      # It needs the secrets to keep them out of a patch that the runner did not live to make.
      - name: Publish whatever is left
        id: publish
        if: always()
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_NOTIFY: ${{ secrets.BRANCHRUN_NOTIFY }}
          BRANCHRUN_RUN_STATUS: ${{ job.status }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          NVIDIA_API_KEY: ${{ secrets.NVIDIA_API_KEY }}
          CLAUDE_CODE_OAUTH_TOKEN: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}
          # init: secrets
        run: exec "$RUNNER_TEMP/venv/bin/python" -P -m runner publish

      # The results are safe by now, and any later poll would do this too.
      - name: Open pull requests, and start what these jobs have unblocked
        if: always()
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_NOTIFY: ${{ secrets.BRANCHRUN_NOTIFY }}
          # init: secrets
        run: |
          "$RUNNER_TEMP/venv/bin/python" -P -m dispatcher.entry.workflow after || true

      - name: Show that a job did not succeed
        if: ${{ !cancelled() && steps.publish.outputs.red }}
        run: |
          echo "The summary of this run says which job, and what to do next."
          exit 1
