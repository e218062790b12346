name: github
description: The model and reading what is public on GitHub
aliases: [subagent-reviewer, subagent-codex, subagent-opencode]
endpoints:
  - allow: [GET, HEAD, OPTIONS]
    hosts: [github.com, "*.github.com", "*.githubusercontent.com"]
  - allow: # git fetch, with its LFS files.
      - POST /*/*/git-upload-pack
      - POST /*/*/info/lfs/objects/batch
    hosts: [github.com, www.github.com]
  - allow: [POST /**/git-upload-pack]
    hosts: [gist.github.com]
