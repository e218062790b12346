name: research
description: The model and every public address, but nothing on this machine or its private network
aliases: [subagent-researcher]
hosts: ["*"]
