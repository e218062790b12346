"""What a --repos file may hold. gh's forms follow pkg/cmd/repo/list/list.go in its source."""

import io

import pytest

from dispatcher import BadInput

BOTH = ["octo/app", "octo/lib"]
PIPED = """\
octo/app\t#1 for, well; a/b\tpublic\t2026-03-01T10:00:00Z
octo/lib\t\tprivate, fork, archived\t2025-01-01T10:00:00Z
"""
TERMINAL = """
Showing 2 of 50 repositories in @octo

NAME      DESCRIPTION           INFO           UPDATED
octo/app  Tools for public ...  public         about 2 hours ago
octo/lib                        private, fork  less than a minute ago
"""


def read(user, content, name="repos.txt"):
    notices = []
    with user.api(tell=notices.append) as jobs:
        return jobs.read_repos(user.write(name, content)), notices


@pytest.mark.parametrize(
    "content",
    [
        "# Ours\n\n  octo/app   # private since 2024\nocto/lib # internal 2\n#octo/old",
        "\ufeffocto/app\r\nocto/lib\r\n",
        "octo/app\rocto/lib\r",
        PIPED,
        TERMINAL,
        "NAME      DESC...  INFO     UPDATED\nocto/app  #1 t...  public   abou...\nocto/lib           priv...  abou...",
        "\x1b[0;1;39mocto/app\x1b[0m  Tools  \x1b[0;90mpublic\x1b[0m  3d\nocto/lib private Feb 28, 2021",
        '[{"nameWithOwner":"octo/app"},{"isFork":true,"nameWithOwner":"octo/lib"}]\n',
        '[\n  {"nameWithOwner": "octo/app"}\n]\n[\n  {"nameWithOwner": "octo/lib"}\n]\n',
        '{"nameWithOwner":"octo/app"}\n{"nameWithOwner":"octo/lib"}\n',
        '["octo/app", "octo/lib"]',
    ],
)
def test_each_form_gives_the_same_repos(user, content):
    assert read(user, content)[0] == BOTH


def test_a_line_takes_what_the_option_takes_and_paths_start_at_the_file(user):
    lists = user.project / "lists"
    for folder in ("lists/my app", "lists/octo/near", "octo/far"):
        (user.project / folder).mkdir(parents=True)
    as_they_are = ["octo/app@fix/it", "octo/app#12", "git@github.com:octo/lib.git", "https://github.com/octo/lib"]
    lines = [*as_they_are, "my app@v1", "octo/near", "../gone", "octo/far"]

    assert read(user, "\n".join(lines), "lists/a")[0] == [
        *as_they_are,
        *(str(lists / name) for name in ("my app@v1", "octo/near", "../gone")),
        "https://github.com/octo/far",
    ]
    assert read(user, '[{"url": "https://github.com/octo/app"}]')[0] == ["https://github.com/octo/app"]
    assert read(user, "octo/far\t\tpublic\t2026-03-01T10:00:00Z")[0] == ["https://github.com/octo/far"]
    with user.api() as jobs:
        assert jobs.read_repos(io.BytesIO(b"octo/far")) == [str(user.project / "octo/far")]


def test_a_list_that_gh_has_cut_off_is_told(user):
    thirty = "".join(f"octo/r{number}\t\tpublic\t2026-03-01T10:00:00Z\n" for number in range(30))
    assert "only 2 of 50" in read(user, TERMINAL)[1][0]
    assert "--limit" in read(user, thirty)[1][0]
    assert read(user, thirty + PIPED)[1] == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("octo/app\nocto/a octo/b", "line 2: 'octo/a octo/b' is not one repo"),
        ("octo/a@v1,octo/b", "line 1: .* is not one repo"),
        ("octo/app\trelease", "a branch as @REF"),
        ("octo/app #12", "is not one repo"),
        ("app\nocto/ok\nnone", "(?s)line 1: 'app' is neither.*line 3: 'none'"),
        ("https://me:hunter2@example.invalid/a/b", "line 1: That is on example.invalid,"),
        ("NAME  DESCRIPTION\nocto/a-long-na...  Tools  public  about 1 day ago", "line 2: the terminal has cut"),
        ('[{"name": "app"}]', "item 1: .*--json nameWithOwner"),
        ('[{"nameWithOwner": "octo/app"},\n{"nameWith', "line 2: not valid JSON"),
        ("\nThere are no repositories in @octo\n", "names no repo"),
        ("[]", "names no repo"),
        ("octo/app".encode("utf-16"), "Save it as UTF-8"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        pytest.param("x\n" * 50, "And 40 more", id="many"),
        pytest.param("x" * 5_000_001, "over the limit", id="large"),
    ],
)
def test_what_is_unclear_is_refused_by_its_line(user, content, message):
    with pytest.raises(BadInput, match=message):
        read(user, content)
