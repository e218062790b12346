kind: brain
description: Searches this project's past answers and all stored pages. Needs no key and spends no budget
# The matches are added to the prompt at the spawn, so the prompt is the answer.
binary: cat
network_policy_preset: model-only
default_timeout: 60
default_budget_tokens: 0
brain: true
keywords: [what do we know, search the brain, ask the brain, past results, earlier answers]
prompt_template: "Searched for: {{task}}"
