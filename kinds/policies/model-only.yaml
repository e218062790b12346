name: model-only
description: The model and nothing else
aliases: [subagent-writer]
hosts: []
