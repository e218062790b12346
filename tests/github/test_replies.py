"""The rules for GitHub's replies: refusals, rate limits, redirects and failed runs."""

import json
import time
from email.utils import formatdate

import pytest

from dispatcher.state.github.errors import Paused, Refused, explain
from dispatcher.state.github.exchange import exchange
from dispatcher.state.github.failures import failure_of
from dispatcher.state.github.pause import Pause, pause_asked
from dispatcher.state.github.reply import Reply, Request
from runner.errors import CredentialsError, Unreachable

API = "https://api.github.com"
DISPATCH = f"{API}/repos/octo/state/actions/workflows/job.yml/dispatches"
DAY = 86_400


def reply(status, said="", **headers):
    return Reply(
        status, {name.replace("_", "-"): value for name, value in headers.items()}, json.dumps({"message": said})
    )


def request(method="POST", by_app=False):
    return Request(method, DISPATCH, "start workflows", "Actions: write", by_app)


@pytest.mark.parametrize(
    ("status", "said", "kind", "mend"),
    [
        (422, "Actions has been disabled for this repository.", Refused, "Turn Actions on"),
        (422, "Actions has been disabled for this user.", CredentialsError, "GitHub Support"),
        (422, "Cannot trigger a 'workflow_dispatch' on a disabled workflow", Refused, "`branchrun init octo/state`"),
        (
            422,
            'Unexpected inputs provided: ["ticket"]',
            Refused,
            "job.yml is out of date, or was edited. Run `branchrun init",
        ),
        (404, "Not Found", Refused, "job.yml is missing, or the token cannot see the repo. Run `branchrun init"),
        (403, "Resource protected by organization SAML enforcement.", CredentialsError, "single sign-on"),
        (403, "the `acme` organization has an IP allow list enabled", CredentialsError, "this machine's address"),
        (403, "Repository was archived so is read-only.", Refused, "Unarchive"),
        (403, "This installation has been suspended", CredentialsError, "unsuspend"),
        (403, "Sorry. Your account was suspended.", CredentialsError, "lift the suspension"),
        (403, "`acme` forbids access via a personal access token (classic).", CredentialsError, "policy allows"),
        (403, "'acme' forbids access via tokens if the token's lifetime is greater", CredentialsError, "shorter life"),
        (403, "Resource not accessible by personal access token", CredentialsError, "Give the token `Actions: write`"),
        (403, "A rule of the future {0} says no", CredentialsError, ""),
        (401, "Bad credentials", CredentialsError, "Set GH_TOKEN"),
        (401, "'Expiration time' claim ('exp') is too far in the future", CredentialsError, "clock"),
        (410, "Issues are disabled for this repo", Refused, "Turn Issues on"),
        (451, "Repository access blocked", Refused, "GitHub Support"),
        (503, "No server is currently available", Unreachable, ""),
    ],
)
def test_a_refusal_keeps_its_cause_and_gets_only_the_mend_that_fits(status, said, kind, mend):
    # GitHub names the permission whatever its reason for refusing.
    error = explain(request(), reply(status, said, x_accepted_github_permissions="actions=write"))

    assert isinstance(error, kind)
    assert said.rstrip(".") in str(error) and mend in str(error)
    for advice in ("branchrun init", "Actions: write"):
        assert (advice in str(error)) == (advice in mend)


def test_an_app_is_told_of_its_own_settings_and_of_the_permissions_that_github_names():
    wanted = {"X_Accepted_GitHub_Permissions": "pull_requests=write,contents=read; issues=write"}
    lacking = explain(request(by_app=True), reply(403, "Resource not accessible by integration", **wanted))
    unknown = explain(request(by_app=True), reply(401, "Bad credentials"))

    assert "Give the App `Pull requests: write` and `Contents: read`," in str(lacking)
    assert "app_key_file" in str(unknown) and "GH_TOKEN" not in str(unknown)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"message": "Validation Failed", "errors": [{"message": "No commits"}]}, "Validation Failed No commits"),
        ({"message": "Failed", "errors": [{"field": "base", "code": "invalid"}, "x"]}, "Failed base invalid x"),
        ({"message": "Bad\n\x1b[31mRequest", "errors": "Old version"}, "Bad Request Old version"),
        (["no", "object"], ""),
    ],
)
def test_githubs_words_come_with_their_details(body, said):
    assert explain(request(), Reply(422, {}, json.dumps(body))).said == said


@pytest.mark.parametrize("ahead", [-2 * DAY, 0, 2 * DAY])
def test_a_reset_is_counted_from_githubs_own_clock(ahead):
    now = int(time.time()) + ahead
    limit = reply(403, Date=formatdate(now, usegmt=True), x_ratelimit_remaining="0", X_RateLimit_Reset=str(now + 600))

    assert pause_asked(limit) == 600


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (reply(403, retry_after="7"), 7),
        (reply(429, retry_after=str(3 * DAY)), 3600),
        (reply(403, x_ratelimit_remaining="0", x_ratelimit_reset="9" * 11), 3600),
        (reply(403, "You have exceeded a secondary rate limit"), 60),
        (reply(403, "Resource not accessible", x_ratelimit_remaining="9"), None),
        (reply(200, x_ratelimit_remaining="0"), None),
    ],
)
def test_only_a_rate_limit_pauses_and_for_an_hour_at_most(answer, seconds):
    assert pause_asked(answer) == seconds


def test_a_pause_does_not_outlast_a_corrected_clock(tmp_path, monkeypatch):
    now, pause = time.time(), Pause(tmp_path)
    monkeypatch.setattr(time, "time", lambda: now + 2 * DAY)
    pause.begin(600)
    pause.begin(1)
    with pytest.raises(Paused) as paused:
        pause.refuse_while_on()
    assert paused.value.retry_after == pytest.approx(600)

    for later in (0, 2 * DAY):
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        pause.refuse_while_on()


@pytest.mark.parametrize(
    ("method", "status", "location", "is_followed"),
    [
        ("GET", 301, f"{API}/repositories/1", True),
        ("POST", 307, "/repositories/1", True),
        ("POST", 307, f"{API}:443/repositories/1", True),
        ("POST", 303, f"{API}/repositories/1", False),
        ("POST", 307, "https://elsewhere.example/repositories/1", False),
        ("GET", 301, "http://api.github.com/repositories/1", False),
        ("GET", 301, f"{API}:8443/repositories/1", False),
    ],
)
def test_a_redirect_is_followed_within_github_and_is_never_a_success(tmp_path, method, status, location, is_followed):
    sent = []

    def send(url):
        sent.append(url)
        return reply(status, location=location) if url == DISPATCH else reply(200, "arrived")

    if is_followed:
        assert exchange(request(method), send, Pause(tmp_path)).said == "arrived"
    else:
        with pytest.raises(Unreachable, match="not followed"):
            exchange(request(method), send, Pause(tmp_path))
        assert sent == [DISPATCH]


@pytest.mark.parametrize("answer", [reply(307, location=DISPATCH), reply(307), Reply(200, {}, "<h1>Log in</h1>")])
def test_a_circle_or_a_login_page_is_no_answer(tmp_path, answer):
    with pytest.raises(Unreachable):
        exchange(request(), lambda url: answer, Pause(tmp_path))


STEPS = [{"name": "Fetch", "conclusion": "success"}, {"name": "Install", "conclusion": "failure"}]


@pytest.mark.parametrize(
    ("steps", "notes", "why", "lacks_minutes"),
    [
        ([], ["Your spending limit needs to be increased."], "spending limit needs to be increased", True),
        ([], [], "most likely", True),
        ([], ["The job was not acquired by Runner"], "not acquired", False),
        (STEPS, ["Process completed with exit code 1."], 'The step "Install" failed.', False),
        (STEPS, ["No\n\x1b[2Jbudget " + "x" * 9000], 'The step "Install" failed: No budget x', False),
    ],
    ids=range(5),
)
def test_a_failed_run_is_explained_in_one_short_line(steps, notes, why, lacks_minutes):
    warning = {"annotation_level": "warning", "message": "This image is going away"}
    failure = failure_of({"steps": steps}, [warning, *({"annotation_level": "failure", "message": n} for n in notes)])

    assert why in failure.why and failure.why.isprintable() and len(failure.why) < 800
    assert lacks_minutes == ("billing settings" in failure.why)
