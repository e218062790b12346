name: packages
description: The model and reading the public package registries
aliases: [pi-agent]
endpoints:
  - allow: [GET, HEAD, OPTIONS]
    hosts:
      - registry.npmjs.org
      - registry.yarnpkg.com
      - pypi.org
      - files.pythonhosted.org
      - conda.anaconda.org
      - crates.io
      - index.crates.io
      - static.crates.io
      - proxy.golang.org
      - sum.golang.org
      - rubygems.org
      - index.rubygems.org
      - repo.maven.apache.org
      - repo1.maven.org
      - plugins.gradle.org
      - api.nuget.org
      - repo.packagist.org
  - allow: # The audits of npm, yarn and pnpm.
      - POST /-/npm/v1/security/advisories/bulk
      - POST /-/npm/v1/security/audits
      - POST /-/npm/v1/security/audits/quick
    hosts: [registry.npmjs.org, registry.yarnpkg.com]
