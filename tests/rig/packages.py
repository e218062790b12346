"""A tiny package called `greet` for each kind of registry, as pages for `Internet`. Its program prints `hello`."""

import hashlib
import io
import json
import tarfile
import zipfile

POM = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
MAVEN_NAME = "<groupId>test.example</groupId><artifactId>greet</artifactId><version>1</version>"


def pages(base, files):
    return {f"{base.partition('://')[2].rstrip('/')}/{path}": content for path, content in files.items()}


def pypi(index="https://pypi.org/simple", version="1.0"):
    info, name = f"greet-{version}.dist-info", f"greet-{version}-py3-none-any.whl"
    files = {
        "greet.py": f"VERSION = {version!r}\ndef main():\n    print('hello')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: greet\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
    }
    wheel = _zip(files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])})
    link = f'<!DOCTYPE html><a href="{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>'
    return pages(index, {"greet/": link.encode(), f"greet/{name}": wheel})


def npm(registry="https://registry.npmjs.org", name="greet", program="greet"):
    manifest = {"name": name, "version": "1.0.0", "bin": {program: "cli.js"}}
    script = "#!/usr/bin/env node\nconsole.log('hello')\n"
    tarball = _tar({"package/package.json": json.dumps(manifest), "package/cli.js": script})
    path = f"{name}/-/{name.rpartition('/')[2]}-1.0.0.tgz"
    version = manifest | {"dist": {"tarball": f"{registry}/{path}", "shasum": hashlib.sha1(tarball).hexdigest()}}
    packument = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    packument["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z"}
    return pages(registry, {name: json.dumps(packument).encode(), f"{name}/1.0.0": json.dumps(version).encode()}) | (
        pages(registry, {path: tarball})
    )


def crates(index="https://index.crates.io", downloads="https://static.crates.io/crates"):
    manifest = '[package]\nname = "greet"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = _tar({"greet-1.0.0/Cargo.toml": manifest, "greet-1.0.0/src/main.rs": 'fn main() { println!("hello") }'})
    entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    listing = {"config.json": json.dumps({"dl": downloads}).encode(), "gr/ee/greet": json.dumps(entry).encode()}
    return pages(index, listing) | pages(downloads, {"greet/1.0.0/download": crate})


def go(proxy="https://proxy.golang.org"):
    module, main = (
        "module example.test/greet\n",
        'package main\nimport "os"\nfunc main() { os.Stdout.WriteString("hello") }',
    )
    files = {
        "list": b"v1.0.0\n",
        "v1.0.0.info": b'{"Version": "v1.0.0"}',
        "v1.0.0.mod": module.encode(),
        "v1.0.0.zip": _zip({"example.test/greet@v1.0.0/go.mod": module, "example.test/greet@v1.0.0/main.go": main}),
    }
    return pages(f"{proxy}/example.test/greet/@v", files)


def maven(repository="https://repo.maven.apache.org/maven2"):
    """It is a parent POM, which Maven fetches without needing any plugin."""
    pom = POM.format(f"{MAVEN_NAME}<packaging>pom</packaging><description>hello</description>").encode()
    files = {"greet-1.pom": pom, "greet-1.pom.sha1": hashlib.sha1(pom).hexdigest().encode()}
    return pages(f"{repository}/test/example/greet/1", files)


def _zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()
