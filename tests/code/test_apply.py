"""What `apply` does to the user's own files."""

import pytest

from tests.code.conftest import POEM

MINE = POEM.replace("line 5\n", "mine\n").replace("line 12\n", "line 12\nadded\n")


@pytest.fixture
def dirty(user, project):
    user.write("poem.txt", MINE)
    user.write("notes.txt", POEM.upper())
    return project


@pytest.mark.parametrize(
    ("script", "loss"),
    [
        ("rm notes.txt", "delete notes.txt"),
        ("rm poem.txt", "delete poem.txt"),
        ("ln -sf old.txt notes.txt", "delete notes.txt"),
        (": > notes.txt", "empty notes.txt"),
        ("git checkout HEAD~ poem.txt", "revert poem.txt"),
        ("git checkout HEAD~ poem.txt; echo fix >> poem.txt", "revert poem.txt"),
        ("sed -i /added/d poem.txt", "revert poem.txt"),
        ("git reset -q --hard HEAD~; sed -i '12a agent' poem.txt", "revert poem.txt"),
        ("sed -i '2,$d' notes.txt", "delete most of notes.txt"),
        ("ln -s ../outside link", "link -> ../outside"),
        ("mkdir a; ln -s .. a/up; ln -s a/up/.. link", "link -> a/up/.."),
        ("ln -s .git/hooks link", "link -> .git/hooks"),
    ],
)
def test_a_loss_needs_force(user, dirty, script, loss):
    job, before = user.spawn(script, "--repo", "."), dirty.everything()

    assert loss in user.run("apply", job, code=1).stderr
    assert dirty.everything() == before and not (dirty.path / "link").is_symlink()
    assert user.run("apply", job, "--force").lines


def test_edits_moves_and_what_git_has_need_no_force(user, dirty):
    user.write("staged.txt", "staged\n")
    dirty.git("add", "staged.txt")
    script = """rm old.txt staged.txt; mv notes.txt moved.txt; ln -s poem.txt link
        sed -i 's/mine/better/; s/added/other/' poem.txt"""

    assert len(user.run("apply", user.spawn(script, "--repo", ".")).lines) == 6


def test_a_later_round_may_undo_an_earlier_one_but_not_the_users_work(user, dirty):
    first = user.spawn("echo round | tee -a notes.txt > mistake", "--repo", ".")
    user.run("apply", first)
    second = user.run("continue", first, "rm mistake notes.txt").stdout.strip()

    assert "It would delete notes.txt." in user.run("apply", second, code=1).stderr


def test_a_job_may_move_the_folder_that_the_user_is_in(user, project):
    project.commit({"old/file": "x\n"})
    user.project = project.path / "old"
    job = user.spawn("cd ..; mv old new", "--repo", ".")

    said = user.start("apply", job).communicate()

    assert said == ("new/file\nold/file\n", f"Applied {job}. Nothing is staged.\n")


def test_file_modes_are_kept(user, project):
    project.commit({"private/key": POEM, "run": "true\n", "shared": "x\n"})
    modes = {"private/key": 0o600, "private": 0o700, "run": 0o640, "shared": 0o664}
    for name, mode in modes.items():
        (project.path / name).chmod(mode)

    user.run("apply", user.spawn("mv private/key private/new; chmod +x run; echo y >> shared", "--repo", "."))

    now = [(project.path / name).stat().st_mode & 0o777 for name in ("private/new", "private", "run", "shared")]
    assert now == [0o600, 0o700, 0o750, 0o664]


def test_files_that_git_status_will_not_show_are_named_and_never_overwritten(user, project):
    project.git("update-index", "--assume-unchanged", "poem.txt")
    user.write("poem.txt", MINE)
    job = user.spawn("echo x > build.log; git add -f build.log; echo more >> poem.txt; touch seen", "--repo", ".")
    user.write("build.log", "mine\n")
    assert "in: build.log." in user.run("apply", job, code=1).stderr

    (project.path / "build.log").unlink()
    assert "will not show these changed files: build.log, poem.txt." in user.run("apply", job).stderr
    assert project.read("poem.txt") == MINE + "more\n" and user.run("apply", job).lines == []
