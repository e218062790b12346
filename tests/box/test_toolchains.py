"""Toolchains work in the box, and the private files near them cannot be read."""

import json

from runner.box.mounts import Mounts
from tests.rig.tools import tool
from tests.work.bench import shell, write

SECRET = "made-up-secret"
EXPORT = f"export DATABASE_PASSWORD={SECRET}\n"
SCRIPT = f"#!/bin/sh\n{EXPORT}"


def says(word):
    return f"#!/bin/sh\necho {word}\n"


def reads(path):
    return f'#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{path}"\n'


def words_and_leaks(boxed, script, *folders):
    for folder in folders:
        boxed.on_path(boxed.home / folder)
    return boxed.output(f"{script}; grep -rls {SECRET} {boxed.home}; true").split()


def test_a_venv_activates_without_what_its_scripts_export(boxed):
    shell(boxed.home, f"{tool('python3')} -m venv --without-pip venv")
    venv = boxed.home / "venv"
    site = next(venv.glob("lib/*/site-packages"))
    scripts = ("activate", "activate.csh", "activate.fish", "Activate.ps1", "activate.nu", "activate.bak", "env.sh")
    write(venv / "bin", dict.fromkeys(scripts, EXPORT) | {"postactivate": SCRIPT, "mine": SCRIPT})
    write(venv, {"pip.conf": SECRET, "bin/activate-completion": says("program")})
    (venv / "bin/mine").chmod(0o700)
    for name, url in {"own": f"https://me:{SECRET}@git.test/own", "open": "ssh://git@git.test/open"}.items():
        write(site / f"{name}-1.dist-info", {"direct_url.json": json.dumps({"url": url}), "METADATA": f"Name: {name}"})
    origins = "print(*(bool(m.distribution(name).read_text('direct_url.json')) for name in ('own', 'open')))"

    said = words_and_leaks(
        boxed,
        f"""(PATH=/usr/bin:/bin; source {venv}/bin/activate && command -v python && deactivate && echo $PATH)
        PATH={venv}/bin:$PATH sh -euc '. {venv}/bin/activate; echo $VIRTUAL_ENV'
        activate-completion; python -c "import importlib.metadata as m; {origins}" """,
        "venv/bin",
    )

    assert said == [f"{venv}/bin/python", "/usr/bin:/bin", str(venv), "program", "False", "True"]


def test_conda_and_the_environments_of_a_version_manager_keep_their_records(boxed):
    records = ("conda-meta/state", "conda-meta/history", "conda-meta/a-1.json", "etc/conda/activate.d/env_vars.sh")
    conda = dict.fromkeys((*records, ".condarc", "pip.conf", "pkgs/urls.txt"), SECRET)
    for prefix in ("conda/envs/app", ".pyenv/versions/miniconda3", ".pyenv/versions/miniconda3/envs/app"):
        write(boxed.home / prefix, conda | {"bin/snake": reads("../share/word"), "share/word": "conda\n"})
    for prefix in (".pyenv/versions/3.12/envs/app", ".asdf/installs/python/app"):
        write(boxed.home / prefix, {"pyvenv.cfg": "", "bin/activate": EXPORT, "pip.conf": SECRET})
    shim = f"#!/bin/sh\nexec {boxed.home}/.pyenv/versions/miniconda3/bin/snake\n"
    write(boxed.home, {".pyenv/shims/shim": shim, ".asdf/shims/other": says("asdf")})

    said = words_and_leaks(boxed, "snake; shim; other", "conda/envs/app/bin", ".pyenv/shims", ".asdf/shims")

    assert said == ["conda", "conda", "asdf"]


def test_a_loose_folder_shows_only_its_programs(boxed):
    home, folders = boxed.home, ("bin", ".local/bin", "scripts", "tools/bin")
    for number, folder in enumerate(folders):
        write(home / folder, {"deploy": SCRIPT, "token": SECRET, "notes.txt": SECRET, "keys/server": SECRET})
        # With many programs the rest is masked, and with few they are shown one by one.
        write(home / folder, {f"tool{number}{'x' * more}": says(folder) for more in range(1 + 9 * (number % 2))})
        shell(home / folder, "chmod 700 deploy; chmod 600 token; ln -s deploy ship")
    beside = ("lib/app/token", "share/notes", "share/app/token", "lib/keys", "lib/tool1/token", "share/tool3/token")
    for prefix in (".local", "tools"):
        write(home / prefix, dict.fromkeys(beside, SECRET))
        shell(home / prefix, "chmod 600 lib/keys lib/tool1/token share/tool3/token")
    write(home, {"tools/bin/make": reads("../share/make-4/word"), "tools/share/make-4/word": "share\n"})
    write(home, {"dotfiles/backup": SCRIPT, "dotfiles/bin/sync": SCRIPT, "dotfiles/linked": says("linked")})
    shell(home, "chmod 700 dotfiles/backup dotfiles/bin/sync; ln -s ../dotfiles/{backup,bin/sync,linked} bin/")
    write(home, {".local/bin/more/inner": says("inner"), ".local/bin/more/notes": SECRET})

    said = words_and_leaks(boxed, "tool0; tool1; tool2; tool3; make; linked; inner", *folders, ".local/bin/more")

    assert said == [*folders, "share", "linked", "inner"]


def test_toolchains_that_are_owner_only_throughout_work(boxed):
    home = boxed.home
    shell(home, f"{tool('python3')} -m venv --without-pip venv")
    write(
        home,
        {
            "venv/bin/check": f"#!{home}/venv/bin/python\nprint('venv')\n",
            "venv/bin/activate": EXPORT,
            "node/lib/node_modules/pack/cli": reads("../dep/word"),
            "node/lib/node_modules/dep/word": "node\n",
            "node/bin/own": says("prefix"),
            ".cargo/bin/crate": '#!/bin/sh\ncat "$RUSTUP_HOME/word"\n',
            ".rustup/word": "rustup\n",
            ".local/bin/codex": says("codex"),
            ".local/bin/deploy": SCRIPT,
            ".claude/local/claude": says("claude"),
            ".dotnet/sdk/word": "sdk\n",
        },
    )
    shell(home, "ln -s ../lib/node_modules/pack/cli node/bin/pack; ln -s ../../.claude/local/claude .local/bin/")
    shell(home, "cp /bin/bash .local/bin/compiled; cp /bin/bash .dotnet/dotnet; chmod -R go= .")
    script = f"""source {home}/venv/bin/activate && check; pack; own; crate; codex; claude
        compiled -c 'echo compiled'; dotnet -c 'cat {home}/.dotnet/sdk/word'"""

    said = words_and_leaks(boxed, script, "venv/bin", "node/bin", ".cargo/bin", ".local/bin", ".dotnet")

    assert said == ["venv", "node", "prefix", "rustup", "codex", "claude", "compiled", "sdk"]


def test_what_a_kind_installs_or_names_is_shown_whatever_its_mode(boxed):
    install = 'umask 077; cd "$PREFIX"; echo own >bin/word; printf "#!/bin/sh\\ncat $PREFIX/bin/word" >bin/own'
    write(boxed.home, {"bin/agent": says("named")})
    (boxed.home / "bin/agent").chmod(0o700)
    boxed.on_path(boxed.home / "bin")

    assert boxed.output("", binary="own", install=f"{install}; chmod u+x bin/own") == "own"
    assert boxed.output("", binary=str(boxed.home / "bin/agent")) == "named"
    assert boxed.output("", binary="agent") == "named"


def test_a_crowded_folder_takes_few_mounts(tmp_path):
    write(tmp_path / "downloads", {f"letter-{number}": "" for number in range(300)} | {"tool": says("")})
    write(tmp_path / "programs", {f"tool-{number}": says("") for number in range(300)} | {"letter": ""})

    arguments = Mounts({"PATH": f"{tmp_path}/downloads:{tmp_path}/programs"}, ()).arguments()

    ours = {word.removeprefix(f"{tmp_path}/") for word in arguments if word.startswith(str(tmp_path))}
    assert ours == {"downloads/tool", "programs", "programs/letter"}
