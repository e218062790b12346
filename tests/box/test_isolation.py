"""What a command in the box can see and write."""

import shlex
import socket
import sys
from pathlib import Path

import pytest

from tests.rig.tools import clean_path, tool
from tests.work.bench import KEY, TOKEN, shell, write


def test_only_the_named_variables_enter(either):
    either.environ |= {"UNRELATED": "x", "DATABASE_URL": "postgres://made-up"}
    run = either.run("env | cut -d= -f1; echo $BRANCHRUN_JOB_ID ${#DATABASE_URL} $HOME", secrets=("DATABASE_URL",))
    *names, job_id, length, home = run.result.output.split()

    assert not {"ANTHROPIC_API_KEY", "GH_TOKEN", "UNRELATED"} & set(names)
    assert (job_id, length, run.result.sandbox) == (run.result.task_id, "18", either.sandbox)
    assert home != str(either.home)


def test_no_secret_is_in_proc_or_on_the_disk(boxed, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    boxed.environ["VISIBLE"] = "made-up-and-visible"
    write(boxed.home, {".netrc": TOKEN, ".config/key": KEY})
    # In halves, or the search would find its own script.
    patterns = " ".join(f"-e {value[:9]}''{value[9:]}" for value in (KEY, TOKEN))
    found = boxed.output(
        f"""grep -rlsa {patterns} /proc/[0-9]*/environ /proc/[0-9]*/cmdline /job /tmp /etc/passwd {boxed.folder}
        grep -lsa made-up-and''-visible /proc/self/environ; ls -d /proc/[0-9]* | wc -l""",
        secrets=("VISIBLE",),
    ).split()

    assert found[:-1] == ["/proc/self/environ"]
    assert int(found[-1]) < 6


def test_only_the_jobs_own_folders_are_writable(boxed):
    write(boxed.folder / "programs", {"tool": "#!/bin/sh\n"})
    boxed.on_path(boxed.folder / "programs")
    places = f'. "$HOME" "$BRANCHRUN_OUTPUT" .. "$BRANCHRUN_INPUT" /job/run / {boxed.folder}/programs {boxed.home}'
    written = boxed.output(f'for place in {places}; do touch "$place/new" && echo "$place"; done; true')

    assert written.split() == [".", "/job/home", "/job/output"]
    assert not [*boxed.home.iterdir()]


def test_the_command_has_no_privileges(boxed):
    assert boxed.output("id -u; grep CapEff /proc/self/status").split() == ["1000", "CapEff:", "0" * 16]


def test_a_unix_socket_outside_is_out_of_reach(boxed, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        probe = f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex({str(path)!r}))"
        assert boxed.output(f"{tool('python3')} -c {shlex.quote(probe)}") == "2"


def test_a_job_cannot_start_jobs(either):
    write(either.folder / "programs", {"branchrun": "#!/bin/sh\necho spawned\n"})
    either.on_path(either.folder / "programs")
    run = either.run("branchrun spawn more")

    assert (run.result.exit_code, run.result.output) == (3, "")
    assert run.files["stderr.log"].startswith(b"branchrun: refusing to recurse: ")


def test_toolchains_work_without_the_credentials_beside_them(boxed):
    home = boxed.home
    write(
        home,
        {
            ".pyenv/shims/snake": f"#!/bin/sh\nexec {home}/.pyenv/libexec/pick\n",
            ".pyenv/libexec/pick": f"#!/bin/sh\nexec {home}/.pyenv/versions/3/bin/snake\n",
            ".pyenv/versions/3/bin/snake": "#!/bin/sh\necho pyenv\n",
            ".nvm/v1/lib/node_modules/pack/cli": '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../dep/word"\n',
            ".nvm/v1/lib/node_modules/dep/word": "nvm\n",
            ".nvm/v1/etc/npmrc": "private",
            ".cargo/bin/crate": '#!/bin/sh\ncat "$RUSTUP_HOME/toolchains/word"\n',
            ".cargo/credentials.toml": "private",
            ".rustup/toolchains/word": "rustup\n",
            ".local/share/pipx/app/bin/app": f"#!/bin/sh\ncat {home}/.local/share/pipx/app/lib/word\n",
            ".local/share/pipx/app/lib/word": "pipx\n",
            ".local/share/keyrings/login": "private",
            "scripts/mine": "#!/bin/sh\necho scripts\n",
            "scripts/.env": "private",
            "scripts/state/queue/tasks.jsonl": "private",
            "dotfiles/linked": "#!/bin/sh\necho dotfiles\n",
            "dotfiles/notes": "private",
            "diary": "private",
        },
    )
    shell(
        home, "mkdir .nvm/v1/bin .local/bin; ln -s v1 .nvm/current; ln -s ../lib/node_modules/pack/cli .nvm/v1/bin/pack"
    )
    shell(home, "ln -s ../share/pipx/app/bin/app ../../dotfiles/linked .local/bin/; ln -s loop .local/bin/loop")
    for folder in (".pyenv/shims", ".nvm/current/bin", ".cargo/bin", ".local/bin", "scripts", ".", ".."):
        boxed.on_path(home / folder)
    boxed.environ["BRANCHRUN_HOME"] = str(home / "scripts/state")

    said = boxed.output(f"snake; pack; crate; app; mine; linked; grep -rls private {home}; true")

    assert said.split() == ["pyenv", "nvm", "rustup", "pipx", "scripts", "dotfiles"]


def test_a_real_venv_and_a_real_node_work(boxed):
    boxed.environ["PATH"] = f"{Path(sys.executable).parent}:{clean_path('bwrap', 'node', 'npm')}"

    assert boxed.output("python -c 'import pydantic, ssl' && npm --version >&2 && node -p 6*7") == "42"


def test_a_program_named_by_its_full_path_works(either):
    write(either.home, {"own/agent": "#!/bin/sh\necho own; cat\n"})

    assert either.output("task", binary=str(either.home / "own/agent"), invocation="prompt-stdin") == "own\ntask"


@pytest.mark.parametrize("options", [{"sandbox": "required"}, {"sandbox": "none", "substrate": "gha"}])
def test_without_a_sandbox_a_job_that_needs_one_does_not_run(bare, options):
    bare.environ["PATH"] = str(bare.folder)
    result = bare.run("echo started", binary="/bin/bash", **options).result

    assert (result.reason, result.output, result.sandbox, result.usage.requests) == ("sandbox", "", None, 0)


def test_the_users_own_openclaw_gets_their_home_but_no_github_token(boxed):
    write(boxed.folder / "programs", {"openclaw": '#!/bin/sh\necho "$HOME ${GH_TOKEN:-no-token} $1"\n'})
    boxed.on_path(boxed.folder / "programs")
    result = boxed.run("task", binary=None, invocation="openclaw-agent", sandbox="auto").result

    assert (result.output.split(), result.sandbox) == ([str(boxed.home), "no-token", "agent"], "none")
    assert any("without a sandbox" in note for note in result.notes)
