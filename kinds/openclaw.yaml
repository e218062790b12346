kind: openclaw
description: OpenClaw with all its tools, for any task
agent: openclaw
substrate: local
network_policy_preset: packages
default_timeout: 1800
default_budget_tokens: 1000000
uses_repo: true
prompt_template: |
  You work alone in a sandbox, and nobody is there while you work: where something is unclear, take the most likely
  reading and say which you took.
  Changes in the current folder are collected as a patch, and files in $BRANCHRUN_OUTPUT as they are. Check your
  work by running it, and say plainly what you could not do.

  <task>
  {{task}}
  </task>

  End your answer with one line of JSON: {"status": "done", "partial" or "failed", "summary": "one or two sentences"}.
  If no reading is safe to act on, end with {"status": "question", "summary": "what you need to know"}.
