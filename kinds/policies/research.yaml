name: research
description: The model and reading every public address, but nothing on this machine or its private network
aliases: [subagent-researcher]
endpoints:
  - allow: [GET, HEAD, OPTIONS]
    hosts: ["*"]
  - allow: # git fetch, with its LFS files. Not on every host, since a server can take any POST as an upload.
      - POST /*/*/git-upload-pack
      - POST /*/*/info/lfs/objects/batch
    hosts: [github.com]
