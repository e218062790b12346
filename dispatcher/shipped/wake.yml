# Optional: save this as .github/workflows/branchrun-wake.yml, and branchrun reacts in a minute, not at its next poll.
# It only starts that poll, which reads everything itself. Nothing of the event is passed on.
# The secret BRANCHRUN_WAKE_TOKEN needs `Actions: write` on THE_STATE_REPO, and nothing else.
name: branchrun wake

on: # zizmor: ignore[dangerous-triggers]
  issues:
    types: [labeled]
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  workflow_run:
    workflows: THE_WORKFLOWS # The names of your checks.
    types: [completed]

permissions: {}

jobs:
  wake:
    name: wake
    # This only saves runs, and keeps strangers from spending the state repo's minutes.
    if: >-
      github.event.label.name == 'branchrun' ||
      (github.event.workflow_run.conclusion == 'failure' && github.event.workflow_run.pull_requests[0]) ||
      ((startsWith(github.event.comment.body, '/branchrun') ||
      (github.event.review && !github.event.pull_request.head.repo.fork)) &&
      contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'),
      github.event.comment.author_association || github.event.review.author_association))
    runs-on: ubuntu-slim
    timeout-minutes: 2
    steps:
      - name: Start the poll
        env:
          TOKEN: ${{ secrets.BRANCHRUN_WAKE_TOKEN }}
          BODY: THE_BODY
        run: |
          printf 'Authorization: Bearer %s' "$TOKEN" |
            curl --silent --show-error --fail --location --max-time 20 --retry 2 --header @- --data-raw "$BODY" \
              "$GITHUB_API_URL/repos/THE_STATE_REPO/actions/workflows/branchrun-poll.yml/dispatches"
