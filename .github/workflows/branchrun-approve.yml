# Decides held jobs of branchrun when an approver comments `/approve` or `/reject` in their issue.
# `branchrun init` writes this file into a state repo, and overwrites any edit.
name: branchrun approve

on:
  # Anyone who can comment can start a run. So it runs only the default branch's code, gets no secret, puts no text
  # of the event into a script, and stops unless the commenter is an approver.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]
  # GitHub can take a day to register a workflow that no event has reached. This one skips the job, so it is free.
  push:
    branches-ignore: ["job/**"]
    paths: [.github/workflows/branchrun-approve.yml]

permissions: {}

# There is no concurrency group: GitHub would cancel the comments that wait in it. The first decision stands.
jobs:
  decide:
    name: decide
    # This only saves runs. The step `act` checks the comment and its author.
    if: >-
      github.event_name == 'issue_comment' && !github.event.issue.pull_request &&
      (contains(github.event.comment.body, '/approve') || contains(github.event.comment.body, '/reject'))
    runs-on: ubuntu-slim
    # The steps' own limits add up to less, so that one that stalls still leaves time for the reply.
    timeout-minutes: 15
    permissions:
      contents: write # Recording the decision.
      actions: write # Starting the job.
      checks: read # Learning why a run died before its first job.
      issues: write # Replying, and closing the issue.
    env:
      PYTHONPATH: ${{ github.workspace }}/branchrun/code
    steps:
      - name: Fetch the code that init installed
        id: setup-code
        timeout-minutes: 2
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
        timeout-minutes: 4
        run: bash branchrun/code/dispatcher/shipped/install.sh requirements.txt

      # The comment is read from the event file, so its text never meets a shell.
      - name: Act on the comment
        id: act
        timeout-minutes: 6
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCHRUN_STATE_REPO: ${{ github.repository }}
          XDG_CONFIG_HOME: ${{ github.workspace }}
        run: BRANCHRUN_HOME="$RUNNER_TEMP/home" exec "$RUNNER_TEMP/venv/bin/python" -P -m dispatcher.entry.approve

      # It needs nothing that was set up. Only approvers and the repo's own people get an answer.
      - name: Reply if that did not work
        if: >-
          (failure() || steps.act.outputs.reply) &&
          (steps.act.outputs.approver ||
          contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association))
        timeout-minutes: 2
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ISSUE: ${{ github.event.issue.number }}
          REPLY_JSON: ${{ steps.act.outputs.reply }}
          STAGE: ${{ steps.act.outcome == 'skipped' && 'in its set-up' || 'before it could say why' }}
        run: |
          log="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          text="[The run for this comment]($log) failed $STAGE. If the issue is still open, comment again,"
          text="$text or use \`branchrun approve\` or \`branchrun reject\`. \`branchrun doctor\` checks the workflows."
          plain="{\"body\": \"$text\"}"
          printf 'Authorization: Bearer %s' "$GITHUB_TOKEN" |
            curl --silent --show-error --fail --location --max-time 20 --retry 3 --output /dev/null --header @- \
              --header 'Content-Type: application/json' --data-raw "${REPLY_JSON:-$plain}" \
              "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues/$ISSUE/comments"
