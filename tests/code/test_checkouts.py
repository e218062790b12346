"""Checkouts as people have them, from spawn to apply."""

import hashlib
import shutil

import pytest

from runner.errors import BadInput
from tests.code.conftest import POEM


@pytest.fixture
def app(user, project, substrate, github):
    """The checkout's repo on GitHub, which the user's git may push to."""
    user.env |= github.env()
    repo = project.publish(github)
    project.sh(f"git config --global credential.helper '!echo username=x; echo password={github.token}; :'")
    return repo


def answer(user, script, *options):
    return user.run("result", user.spawn(script, "--repo", ".", *options)).lines


@pytest.mark.in_ci("gha")
def test_tags_branches_and_history_are_there(user, project, app):
    project.sh("""git tag -a v1.0 -m One; for n in $(seq 60); do git commit -qm $n --allow-empty; done
        git switch -qc feature; touch pushed; git add pushed; git commit -qm Pushed
        git switch -q main; touch later; git add later; git commit -qm Later
        git push -q origin main feature v1.0; git switch -q feature""")
    look = "git describe --tags; git diff --name-only main...HEAD; git branch --show-current; git status --short"
    assert answer(user, look) == project.sh(look).split("\n")

    project.sh("git tag v1.1; echo stashed > old.txt; git stash -q")
    project.commit({"unpushed": ""})
    user.write("uncommitted", "x")
    look = "git describe --tags --abbrev=0; git diff --name-only main...HEAD; git show --format=%s --name-only"
    look += "; git stash list"
    assert answer(user, look) == ["v1.1", "pushed", "uncommitted", "unpushed", "Uncommitted work", "", "uncommitted"]


@pytest.mark.parametrize("tidy", ["git checkout -- .", "git reset --hard; git clean -fdx", "git stash -u"])
def test_uncommitted_work_is_safe_from_an_agent_that_tidies_up(user, project, substrate, tidy):
    user.write("poem.txt", POEM + "mine\n")
    user.write("notes.txt", "mine\n")
    job = user.spawn(f"{tidy}; touch fix", "--repo", ".")

    assert user.run("apply", job).lines == ["fix"]
    assert (project.read("poem.txt"), project.read("notes.txt")) == (POEM + "mine\n", "mine\n")


@pytest.mark.in_ci("local")
def test_a_job_starts_in_the_folder_that_it_was_spawned_in(user, project, substrate):
    project.commit({"packages/a b/code": "bad\n"})
    user.project = project.path / "packages/a b"
    job = user.spawn(
        "cat ready; echo good > code",
        "--repo",
        ".",
        "--setup",
        "echo yes > ready",
        "--verify",
        "cat ready && grep good code",
    )
    later = user.run("continue", job, "cat code").stdout.strip()

    assert [(user.result(one)["output"], user.entry(one)["verdict"]) for one in (job, later)] == [
        ("yes\n", "proven"),
        ("good\n", "proven"),
    ]
    assert user.run("apply", job).lines == ["packages/a b/code"]


def test_the_users_own_ignore_rules_count(user, project, substrate):
    user.write(user.config.parent / "git/ignore", "\ufeff# Editors\r\n*.swp\r\n*.tmp\r\n")
    user.write(".git/info/exclude", "scratch/\n!wanted.tmp\n")
    job = user.spawn(
        "mkdir scratch __pycache__; touch a.swp wanted.tmp scratch/a __pycache__/a.pyc; git add -A", "--repo", "."
    )

    assert user.result(job)["files_changed"] == ["wanted.tmp"]


def test_work_that_mentions_a_value_which_the_repo_holds_goes_in_and_comes_back(user, project, github):
    user.env["NODE_ENV"] = "production"
    user.write("app.js", "// production\n")
    assert (
        "must not reach git"
        in user.run("spawn", "--kind", "shell", "--repo", ".", "--env", "NODE_ENV", "true", code=2).stderr
    )
    project.commit({"app.js": "// production\n"})
    user.write("app.js", "// production\n// draft\n")

    user.run("apply", user.spawn("echo production >> app.js", "--repo", ".", "--env", "NODE_ENV"))

    assert project.read("app.js").count("production") == 2
    user.env |= github.env()
    project.publish(github)
    hosted = user.spawn("rev <<< noitcudorp >> app.js", "--repo", "octo/app", "--env", "NODE_ENV")
    assert "+production" in user.run("diff", user.run("continue", hosted, "true").stdout.strip()).lines

    user.env["DB_PASSWORD"] = "made-up-4e1b7c"
    unaware = user.spawn("rev <<< c7b1e4-pu-edam > leak", "--repo", "octo/app")
    with user.api() as jobs, pytest.raises(BadInput, match="must not reach git"):
        jobs.continue_(unaware, "true", env=["DB_PASSWORD"])


@pytest.mark.parametrize(
    "clone",
    [
        "git clone -q --filter=blob:none $URL .",
        "git clone -q --filter=tree:0 $URL .",
        "git clone -q --filter=blob:none --sparse $URL .",
        "git clone -q --depth=1 $URL .",
        "git clone -q -c core.autocrlf=true $URL .",
        "git clone -q --bare $URL ../bare; git -C ../bare worktree add -q --detach $PWD",
    ],
    ids=["blobless", "treeless", "sparse", "shallow", "crlf", "worktree"],
)
@pytest.mark.in_ci("git clone -q --filter=blob:none --sparse $URL .")
def test_a_clone_of_any_shape_works_from_spawn_to_apply(user, project, app, clone):
    app.commit({"poem.txt": "second\n", "deep/file": "one\n"})
    app.commit({"poem.txt": "third\n"})
    shutil.rmtree(project.path)
    project.path.mkdir()
    project.sh(f"URL={user.env['GITHUB_SERVER_URL']}/octo/app.git; {clone}")
    user.write("old.txt", "uncommitted\n")
    stored = sorted(project.path.glob(".git/objects/**/*"))

    script = "cat old.txt; git status --short; echo more | tee -a poem.txt >> deep/file"
    job = user.spawn(script, "--repo", ".", "--verify", "grep more deep/file")

    assert (user.result(job)["output"], user.entry(job)["verdict"]) == ("uncommitted\n", "proven")
    assert user.run("apply", job).lines == ["deep/file", "poem.txt"]
    assert (project.read("poem.txt"), project.read("deep/file")) == ("third\nmore\n", "one\nmore\n")
    assert sorted(project.path.glob(".git/objects/**/*")) == stored


def test_a_blobless_clone_fetches_what_a_job_needs(user, project, github):
    user.env |= github.env()
    app = project.publish(github)
    app.git("branch", "feature")
    app.commit({"poem.txt": "on main\n"})
    app.commit({"poem.txt": "on feature\n"}, "feature")
    shutil.rmtree(project.path)
    project.path.mkdir()
    project.sh(f"git clone -q --filter=blob:none {github.url}/octo/app.git .")

    result = user.result(user.spawn("cat poem.txt; git diff --numstat main...HEAD", "--repo", ".@origin/feature"))

    assert result["output"] == "on feature\n1\t20\tpoem.txt\n" and "partial clone" in result["notes"][0]


@pytest.mark.in_ci("gha")
def test_submodules_are_there_and_a_change_in_one_is_not_lost_in_silence(user, project, app, github):
    inner, lib, gone = (github.create_repo(f"octo/{name}", private=name == "gone") for name in ("inner", "lib", "gone"))
    for repo in (inner, lib, gone):
        repo.commit({"name": repo.name + "\n"})
    project.sh("""git submodule -q add ../lib.git vendor/lib; git submodule -q add ../gone.git gone
        (cd vendor/lib; git submodule -q add ../inner.git inner; git commit -qm Inner; git push -q origin HEAD:main)
        git commit -qam Submodules; git push -q origin main; git submodule -q deinit gone""")
    del github.repos["octo/gone"]

    look = "cat vendor/lib/name vendor/lib/inner/name; git status --short"
    result = user.result(user.spawn(look, "--repo", ".", "--verify", look))
    assert (result["output"], result["verification"]["verdict"]) == ("lib\ninner\n", "no_change")
    steps = [step["text"] for step in result["timeline"]]
    [said] = [step for step in steps if step.startswith("Submodule gone could not be fetched")]
    assert steps.index(said) < steps.index("Running bash") and said[:40] in result["notes"][0]

    assert user.result(user.spawn("git rm -q vendor/lib && echo gone", "--repo", ".", code=1))["output"] == "gone\n"

    user.write("vendor/lib/name", "mine\n")
    script = "echo x >> vendor/lib/inner/name; touch gone/new fix"
    spawned = user.run("spawn", "--kind", "shell", "--repo", ".", "--setup", "touch vendor/lib/built", script, code=1)
    result = user.result(job := spawned.stdout.strip())
    assert "submodule vendor/lib stays behind" in spawned.stderr
    assert (result["reason"], result["withheld"]) == ("output", ["gone/new", "vendor/lib/inner/name"])
    assert user.run("apply", job, "--partial").lines == ["fix"]


@pytest.fixture
def lfs(user, project, app):
    user.install("git-lfs")
    for name in ("edit", "move", "keep"):
        user.write(f"{name}.bin", f"\0{name}\n")
    project.sh("git lfs install; git lfs track '*.bin'; git add -A; git commit -qm LFS; git push -q origin main")
    assert len(app.lfs) == 3


@pytest.mark.usefixtures("lfs")
@pytest.mark.in_ci("gha")
def test_lfs_content_goes_in_and_comes_back(user, project, app):
    user.write("draft.bin", "\0draft\n")
    project.sh("git lfs install --skip-smudge --force")
    script = """git checkout -- .; git status --short; cat *.bin | tr -d '\\0'
        echo more | tee -a edit.bin >> draft.bin; git mv move.bin moved.bin; echo new > new.bin"""
    job = user.spawn(script, "--repo", ".", "--verify", "grep -qa keep keep.bin && grep -qa move moved.bin")
    result = user.result(job)
    assert (result["output"].split(), result["verification"]["verdict"]) == (
        ["draft", "edit", "keep", "move"],
        "proven",
    )

    for changed in (["draft.bin", "edit.bin", "move.bin", "moved.bin", "new.bin"], []):
        assert user.run("apply", job).lines == changed
    contents = [project.read(f"{name}.bin") for name in ("draft", "edit", "moved", "new")]
    assert contents == ["\0draft\nmore\n", "\0edit\nmore\n", "\0move\n", "new\n"]
    assert project.sh("git status --short").split() == [
        "M",
        "edit.bin",
        "D",
        "move.bin",
        "??",
        "draft.bin",
        "??",
        "moved.bin",
        "??",
        "new.bin",
    ]

    user.run("pr", user.spawn("echo pulled > edit.bin", "--repo", ".@main"))
    oid = hashlib.sha256(b"pulled\n").hexdigest()
    assert oid in app.git("show", f"{app.pulls[0]['head']}:edit.bin") and app.lfs[oid] == b"pulled\n"


@pytest.mark.usefixtures("lfs")
@pytest.mark.in_ci("local")
@pytest.mark.whole
def test_lfs_content_that_is_not_to_be_had_is_named_and_no_pointer_replaces_the_users(user, project, app):
    app.lfs.clear()
    tasks = ("mv move.bin moved.bin", "echo more >> edit.bin", "sed -i 's/size ./size 9/' keep.bin")
    moved, edited, pointed = (user.spawn(task, "--repo", "octo/app") for task in tasks)
    shutil.rmtree(project.path / ".git/lfs/objects")

    assert "LFS content of edit.bin, keep.bin, move.bin could not be fetched" in user.result(moved)["notes"][0]
    assert "edited the LFS pointer" in user.run("apply", edited, "--force", code=1).stderr
    assert "would become an LFS pointer" in user.run("apply", pointed, "--force", code=1).stderr
    user.run("apply", moved)
    assert [project.read(f"{name}.bin") for name in ("moved", "edit", "keep")] == ["\0move\n", "\0edit\n", "\0keep\n"]
