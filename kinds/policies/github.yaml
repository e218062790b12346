name: github
description: The model and what is public on GitHub
aliases: [subagent-reviewer]
hosts:
  - github.com
  - "*.github.com"
  - "*.githubusercontent.com"
