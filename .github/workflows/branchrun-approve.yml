# Decides held jobs of branchrun when an approver comments `/approve` or `/reject` in their issue.
# `branchrun init` writes this file into a state repo, and overwrites any edit.
name: branchrun approve

on:
  # Anyone who can comment can start a run. So it runs only the default branch's code, gets no secret, puts no text
  # of the event into a script, and stops unless the commenter is an approver.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]

permissions: {}

# There is no concurrency group: GitHub would cancel the comments that wait in it. The first decision stands.
jobs:
  decide:
    name: decide
    # This only saves runs. The last step checks the comment and its author.
    if: >-
      !github.event.issue.pull_request &&
      (contains(github.event.comment.body, '/approve') || contains(github.event.comment.body, '/reject'))
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write # Recording the decision.
      actions: write # Starting the job.
      issues: write # Closing the issue.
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

      # The comment is read from the event file, so its text never meets a shell.
      - name: Act on the comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_STATE_REPO: ${{ github.repository }}
          XDG_CONFIG_HOME: ${{ github.workspace }}
        run: BRANCHRUN_HOME="$RUNNER_TEMP/home" "$RUNNER_TEMP/venv/bin/python" -P -m dispatcher.entry.approve
