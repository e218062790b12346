name: packages
description: The model and the public package registries
aliases: [pi-agent]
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
