"""Files that look like secrets stay behind."""

import json

import pytest

from dispatcher.spawn.secret_signs import credentials_in, is_named_like_a_secret
from tests.rig.model import call, say

# In pieces, so that no scanner takes this file for a leak.
RANDOM = "a7Kq2Zx9Lm4Vb8Nc3Rt6Yw1Hs5Dg0Fj7Pe2Uo9"
PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE" + f" KEY-----\n{RANDOM}{RANDOM}\n-----END OPENSSH PRIVATE KEY-----\n"
DOT_ENV = "DB_PASSWORD=made-up-plum\n"
LOOK = "git ls-files --cached --others; cd $BRANCHRUN_INPUT; find . -type f | sort"


SECRET_NAMES = """.env api/.env.local .ENV prod.env .envrc .ssh/deploy id_ed25519 tls/server.key cert.p12 .netrc
    .aws/credentials credentials.json terraform.tfstate.backup secrets.yaml"""
OTHER_NAMES = ".env.example .env.sample id_rsa.pub ca.pem secrets.py credentials.ts environment.yml keys.md"


@pytest.mark.parametrize("name", [*SECRET_NAMES.split(), ".env copy", "cookies.txt"])
def test_these_names_are_secrets(name):
    assert is_named_like_a_secret(name)


@pytest.mark.parametrize("name", OTHER_NAMES.split())
def test_these_names_are_not(name):
    assert not is_named_like_a_secret(name)


@pytest.mark.parametrize(
    "text",
    [
        PRIVATE_KEY,
        PRIVATE_KEY.replace("\n", "\r\n"),
        json.dumps({"private_key": PRIVATE_KEY}),
        "key = 'sk-" + f"ant-api03-{RANDOM}'",
        "ghp" + f"_{RANDOM}",
        "id: AKIA" + "Q3MZ7T2KD9XW4PLB",
        "url: postgres://app:plum-tree-77@db.corp.test/app",
        f"//registry.test/:_authToken={RANDOM}",
        f'export STRIPE_SECRET="{RANDOM}"',
        "export PGPASSWORD=Zx81kQp2Lm9",
        "Server=db;User Id=sa;Password=Zx81kQp2Lm9!;",
        "SECRET_KEY = 'made-up-k3$9x!m2@(v7q)z4w8'",
        f"Authorization: Bearer {RANDOM}",
        f'{{"api_key": "{RANDOM}"}}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_this_content_is_a_secret(text, encoding):
    assert credentials_in(text.encode(encoding))


@pytest.mark.parametrize(
    "text",
    [
        'if text.startswith("-----BEGIN PRIVATE KEY-----"):\n    return True',
        "token = self.read_access_token_v2(request)",
        "password = os.environ['DB_PASSWORD']",
        "postgres://app:a-test-password@localhost/app postgres://app:a-test-password@db:5432/app",
        "https://user:${PASSWORD}@git.corp.test/x",
        "AKIAIOSFODNN7EXAMPLE",
        "risk-assessment-for-the-whole-of-the-next-quarter",
    ],
)
def test_this_content_is_not(text):
    assert not credentials_in(text.encode())


def test_secrets_stay_behind_and_are_named(user, project, substrate, request):
    project.commit({"settings.py": "KEY = ''\n", "fixture.txt": PRIVATE_KEY, "test.key": PRIVATE_KEY})
    if substrate == "gha":
        project.publish(request.getfixturevalue("github"))
    files = {".env": DOT_ENV, "deploy/the key": PRIVATE_KEY + "\n", "staged.env": DOT_ENV + "\n", "new.py": "pass\n"}
    files |= {"settings.py": f"API_KEY = '{RANDOM[::-1]}'\n", "fixture.txt": PRIVATE_KEY + "one more line\n"}
    for name, text in files.items():
        user.write(name, text)
    project.git("add", "staged.env")
    project.git("mv", "test.key", "moved.key")
    for name, text in {"notes.md": "Notes\n", ".netrc": DOT_ENV}.items():
        user.write(user.folder / "given" / name, text)

    ran = user.run("spawn", "--kind", "shell", "--repo", ".", "--attach", "../given", f"cat settings.py; {LOOK}")

    job = ran.stdout.strip()
    assert user.run("result", job).lines == [
        *("KEY = ''", ".gitignore", "fixture.txt", "moved.key", "new.py", "old.txt", "poem.txt", "settings.py"),
        "./given/notes.md",
    ]
    for named in (".env, deploy/the key, staged.env.", "behind: settings.py.", "../given/.netrc", "--include PATH"):
        assert named in ran.stderr
    stored = b"".join(path.read_bytes() for path in (user.home / "subagents" / job).rglob("*") if path.is_file())
    assert b"one more line" in stored and b"plum" not in stored and RANDOM[::-1].encode() not in stored


def test_include_sends_one(user, project):
    project.commit({".gitignore": "ignored.env\n"})
    for name in ("sub/.env", "sub/other.env", "ignored.env", "../attached.env"):
        user.write(name, DOT_ENV + name)
    user.project = project.path / "sub"
    wanted = [word for path in (".env", "../ignored.env", "../../attached.env") for word in ("--include", path)]

    job = user.spawn(f"cd ..; {LOOK}", "--repo", ".", "--attach", "../../attached.env", *wanted)

    assert user.run("result", job).lines == [
        *(".gitignore", "ignored.env", "old.txt", "poem.txt", "sub/.env", "./attached.env")
    ]
    project.git("init", "--quiet", "sub/inner")
    user.write("inner/.env", DOT_ENV)
    for path, problem in {"typo": "is no file", "inner": "is a folder", "inner/.env": "neither attached"}.items():
        assert problem in user.run("spawn", "--kind", "shell", "--repo", ".", "--include", path, "true", code=2).stderr
    assert "neither attached" in user.run("spawn", "--kind", "shell", "--include", ".env", "true", code=2).stderr


def test_an_edit_goes_whatever_its_name_unless_it_fills_in_a_dot_env(user, project):
    project.commit({"chart/secrets.yaml": "name: old\n", ".env": "DB_PASSWORD=\n"})
    user.write("chart/secrets.yaml", "name: new\n")
    user.write(".env", DOT_ENV)
    attached = user.write(user.folder / "home/.aws/config", "[default]\n")

    job = user.spawn("cat chart/secrets.yaml .env; ls $BRANCHRUN_INPUT", "--repo", ".", "--attach", attached)

    assert user.run("result", job).lines == ["name: new", "DB_PASSWORD="]


def test_a_file_that_stayed_behind_is_not_touched_by_apply(user, project):
    user.write(".env", DOT_ENV)
    job = user.spawn("echo new > new.txt", "--repo", ".")

    user.run("apply", job)

    assert (project.read(".env"), project.read("new.txt")) == (DOT_ENV, "new\n")


@pytest.mark.slow
def test_the_reviewer_cannot_show_them_to_the_model(user, project, equip, model):
    equip("claude")
    user.write(".env", DOT_ENV)
    user.write("new.py", "the_new_code = 1\n")
    model.script(lambda request: [call("Bash", {"command": "git show HEAD"}), say("Fine.")][request.turn])

    user.spawn("Review my work", kind="reviewer")

    seen = "".join(request.text for request in model.requests)
    assert "the_new_code" in seen and "plum" not in seen
