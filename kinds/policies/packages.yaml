name: packages
description: The model and reading the public package registries
aliases: [pi-agent]
endpoints:
  - allow: [GET, HEAD, OPTIONS]
    hosts:
      - registry.npmjs.org
      - registry.yarnpkg.com
      - repo.yarnpkg.com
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
      - plugins-artifacts.gradle.org
      - api.nuget.org
      - repo.packagist.org
  - allow: [GET /proxy-golang-org-prod/**] # Where Go's proxy sends a client for a large module or a toolchain.
    hosts: [storage.googleapis.com]
  - allow: # The audits of npm, yarn and pnpm.
      - POST /-/npm/v1/security/advisories/bulk
      - POST /-/npm/v1/security/audits
      - POST /-/npm/v1/security/audits/quick
    hosts: [registry.npmjs.org, registry.yarnpkg.com]
