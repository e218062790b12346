"""The server, and the state that its git side, its REST side and its runs share."""

import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from datetime import timedelta
from email.utils import formatdate
from functools import partial
from itertools import count
from pathlib import Path
from typing import Self

from tests.rig.github import events, graph, lfs, rest, smart_http
from tests.rig.github.access import EVERYTHING, App, Token
from tests.rig.github.faults import Fault, Faults, PushRefusal
from tests.rig.github.limits import RateLimits, Traffic
from tests.rig.github.logs import LogStorage
from tests.rig.github.messages import API_PREFIX, Refusal, Reply, Request, listen, not_found
from tests.rig.github.registration import is_registered, workflow_files
from tests.rig.github.repo import Repo
from tests.rig.github.run import MODES, Run
from tests.rig.github.workflow import Workflow
from tests.rig.layout import GRAPHQL_SCHEMA, OPENAPI
from tests.rig.server import LoopbackServer
from tests.rig.tools import clean_path, require, tool

Side = Callable[["FakeGitHub", Request], Reply | None]


class FakeGitHub:
    login = "octo"

    def __init__(self, tmp_path: Path, validate: bool = True) -> None:
        require(OPENAPI)
        require(GRAPHQL_SCHEMA)
        tmp_path.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="github-", dir=tmp_path)).resolve()
        self.validate = validate
        self.repos: dict[str, Repo] = {}
        self.orgs: set[str] = set()
        self.names: dict[str, str] = {}  # The full names of users, by login.
        self.apps: dict[int, App] = {}
        self.tokens: dict[str, Token] = {}
        self.token = self.add_token()
        self.requests: list[Request] = []
        self.problems: list[str] = []
        self.latency = 0.0  # Seconds added to each request.
        self.stale_lists = False  # Lists of runs come back empty.
        self.returns_run_id = True  # False: a dispatch is answered 204, whatever it asks for.
        self.refuses_run_details = False  # True: 422 for `return_run_details`, as on Enterprise Server 3.19.
        self.git_has_dates = True  # GitHub's git servers have not always sent one.
        self.clock_offset = timedelta()  # How far GitHub's clock is ahead of this machine's.
        self.upload_rate: float | None = None  # Bytes a second at which a push is read.
        self.minutes_used_up = False
        self.actions_off = False
        self.org_secrets: dict[str, dict[str, str]] = {}  # By owner.
        self.needs_push_trigger = False
        self.issues_cover_pulls = True  # False: only `pull_requests` lets a token write to a pull request.
        self.enterprise_version: str | None = None
        self.default_path = clean_path("python3", "bwrap")
        self.runner_env = {"PATH": self.default_path}  # Given to every step.
        self.closed = False
        self.lock = threading.RLock()  # REST calls take turns.
        self.runs_changed = threading.Condition()
        self._mode = "manual"
        self._registers_workflows = True
        self.faults = Faults()
        self.limits = RateLimits()
        # Called before and after each request's work, with whether that is done. True drops the connection there.
        self.meddle: Callable[[Request, bool], bool | None] = lambda request, is_done: False
        self.logs = LogStorage(lambda: self._listen(self.logs.serve))
        self._run_ids = count(20_000_000_001)  # Past 32 bits, as on GitHub.
        smart_http.install_hook(self.folder)

    def __enter__(self) -> Self:
        # Tests started with `&` ignore SIGINT, and steps would inherit that. They do not inherit a handler.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, lambda *_: None)
        self._server = self._listen(_serve_any)
        self.url = self._server.url
        self.api_url = self.url + API_PREFIX
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        with self.runs_changed:
            self.closed = True
        for run in self._executing():
            run.kill()
        self._server.stop()
        self.logs.stop()
        if self.problems:
            report = "The loopback GitHub had problems:\n" + "\n".join(self.problems)
            if error is None:
                raise AssertionError(report)
            error.add_note(report)

    def env(self) -> dict[str, str]:
        """What points a client here, with the token that may do everything."""
        return {"GH_TOKEN": self.token, "GITHUB_SERVER_URL": self.url, "GITHUB_API_URL": self.api_url}

    def add_token(
        self, permissions: dict[str, str] = EVERYTHING, login: str = login, repos: list[str] | None = None
    ) -> str:
        token = Token(login, permissions, repos)
        self.tokens[token.value] = token
        return token.value

    def expire(self, token: str) -> None:
        self.tokens.pop(token, None)

    def add_app(
        self,
        public_key: str | bytes,
        app_id: int = 1,
        permissions: dict[str, str] = EVERYTHING,
        repos: list[str] | None = None,
    ) -> None:
        """Register an App by its PEM public key, installed on these repos or on all."""
        self.apps[app_id] = App(app_id, public_key, permissions, repos)

    def create_repo(self, full_name: str, private: bool = True) -> Repo:
        """An empty repo. An owner that is no token's login becomes an organization."""
        with self.lock:
            number = len(self.repos) + 1
            git_dir = self.folder / "repos" / f"{full_name}.git"
            if git_dir.exists():  # A renamed repo keeps its folder.
                git_dir = git_dir.with_suffix(f".{number}.git")
            self._list(repo := Repo(self, number, full_name, git_dir, private))
        return repo

    def fork(self, repo: Repo, full_name: str) -> Repo:
        """A copy of a repo's branches. Its owner is a user, unless it is an organization already."""
        with self.lock:
            orgs = set(self.orgs)
            fork = self.create_repo(full_name, repo.private)
            self.orgs &= orgs
            fork.parent = repo
            fork.git("fetch", "--quiet", "--no-auto-gc", str(repo.git_dir), "refs/heads/*:refs/heads/*")
        return fork

    def follow_heads(self) -> None:
        """A branch has moved, and may be the head of a pull request in any repo."""
        for repo in list(self.repos.values()):
            repo.follow_heads()

    def rename(self, old: str, new: str) -> None:
        with self.lock:
            repo = self.repos.pop(old)
            repo.former_names.append(old)
            repo.full_name = new
            self._list(repo)

    def find_repo(self, full_name: str) -> Repo | None:
        """Return the repo that has this name, or else one that had it."""
        with self.lock:
            found = [repo for repo in self.repos.values() if repo.answers_to(full_name)]
        return max(found, key=lambda repo: repo.is_named(full_name), default=None)

    @property
    def users(self) -> set[str]:
        return {self.login, *(token.login for token in list(self.tokens.values()))}

    @property
    def registers_workflows(self) -> bool:
        return self._registers_workflows

    @registers_workflows.setter
    def registers_workflows(self, registers: bool) -> None:
        with self.lock:
            for repo in self.repos.values():
                repo.registered |= {file for file in workflow_files(repo) if is_registered(self, repo, file)}
            self._registers_workflows = registers

    def register_workflows(self) -> None:
        """Make known every workflow file that is on a default branch now."""
        with self.lock:
            for repo in self.repos.values():
                repo.registered.update(workflow_files(repo))

    def fail(
        self,
        method: str,
        path_regex: str,
        status: int = 500,
        times: int | None = 1,
        after: bool = False,
        drop: bool = False,
        headers: dict[str, str] | None = None,
        message: str | None = None,
    ) -> None:
        """Fail the next requests that match; see `Fault`. The method "*" matches all."""
        self.faults.add(Fault(method, path_regex, status, times, after, drop, headers, message))

    def refuse_pushes(self, reason: str, remark: str = "", times: int | None = 1, when: str | None = None) -> None:
        """Reject every ref of the next pushes. With `when`, only of pushes with a ref whose full name matches it."""
        self.faults.add_push_refusal(PushRefusal(reason, remark, times, when))

    def chaos(self, rate: float, seed: int) -> None:
        """Fail this share of all requests, before or after their work."""
        self.faults.chaos(rate, seed)

    def traffic(self) -> Traffic:
        """Add up `requests`."""
        return Traffic(self.requests)

    def heal(self) -> None:
        self.faults.heal()

    @property
    def mode(self) -> str:
        """How a new run starts."""
        return self._mode

    @mode.setter
    def mode(self, mode: str) -> None:
        assert mode in MODES, f"the mode must be one of {MODES}"
        if mode == "act":
            tool("act")  # A skip has to be raised in the test's own thread.
        self._mode = mode

    def trigger(
        self,
        repo: Repo | str,
        workflow_file: str,
        event: str,
        payload: dict | None = None,
        mode: str | None = None,
        ref: str | dict | None = None,
    ) -> Run:
        """Start a run on `ref`, a branch or a pull request. With no `mode`: under act if that is on, else direct."""
        repo = self.repos[repo] if isinstance(repo, str) else repo
        branch, sha, payload = events.place(repo, event, ref or repo.default_branch, payload or {})
        workflow = Workflow.at(repo, sha, workflow_file)
        assert workflow and event in workflow.events, f"no workflow {workflow_file} listens to {event}"
        assert workflow_file not in repo.disabled, f"{workflow_file} is disabled"
        actor = payload.get("sender", {}).get("login", self.login)
        run = self.queue(repo, workflow, branch, sha, event, payload, actor)
        return run.start(mode or ("act" if self.mode == "act" else "direct"))

    def queue(self, repo: Repo, workflow: Workflow, ref: str, sha: str, event: str, payload: dict, actor: str) -> Run:
        with self.lock:
            branch = ref.removeprefix("refs/heads/")
            repo.runs.append(run := Run(self, repo, workflow, next(self._run_ids), branch, sha, event, payload, actor))
        return run

    def wait_idle(self, timeout: float = 120) -> None:
        """Wait until no steps run, those of runs started meanwhile included. Queued runs do not count."""
        with self.runs_changed:
            if not self.runs_changed.wait_for(lambda: not self._executing(), timeout):
                logs = "\n".join(f"run {run.id}:\n{run.log}" for run in self._executing())
                raise TimeoutError(f"still running after {timeout} s:\n{logs}")

    def _list(self, repo: Repo) -> None:
        if repo.owner not in self.users:
            self.orgs.add(repo.owner)
        self.repos[repo.full_name] = repo

    def _executing(self) -> list[Run]:
        return [run for repo in list(self.repos.values()) for run in repo.runs if run.executing]

    def _listen(self, side: Side) -> LoopbackServer:
        return listen(lambda request: self._answer(side, request), lambda: None if self.closed else self.upload_rate)

    def _answer(self, side: Side, request: Request) -> Reply | None:
        """None drops the connection."""
        self.requests.append(request)
        time.sleep(self.latency)
        if self._is_cut_off(request, False):
            return None
        fault = self.faults.take(request)
        reply = None
        if not fault or fault.after:
            reply = self.limits.serve(request, self.tokens.get(request.credential), partial(self._work, side, request))
        if reply and self._is_cut_off(request, True):
            return None
        if fault:
            reply = fault.reply_to(request)
        if reply:
            self._stamp(reply)
            request.reply_size = len(reply.body)
            if not request.is_api and not self.git_has_dates:
                del reply.headers["Date"]
        request.status = reply and reply.status
        if not request.is_api:
            request.body = request.body[:1024]  # Packs are not worth keeping.
        return reply

    def _is_cut_off(self, request: Request, is_done: bool) -> bool:
        try:
            return bool(self.meddle(request, is_done))
        except Exception:
            self.problems.append(f"`meddle` broke at {request.method} {request.path}:\n{traceback.format_exc()}")
            return False

    def _stamp(self, reply: Reply) -> None:
        """Add what every reply has, and put its times on GitHub's clock."""
        ahead = self.clock_offset.total_seconds()
        headers = {"Date": formatdate(time.time() + ahead, usegmt=True)}
        if self.enterprise_version:
            headers["X-GitHub-Enterprise-Version"] = self.enterprise_version
        for name, value in reply.headers.items():
            if name.lower() == "date":
                headers["Date"] = value
            elif name.lower() == "x-ratelimit-reset" and str(value).isdigit():
                headers[name] = str(int(value) + int(ahead))
            else:
                headers[name] = value
        reply.headers = headers

    def _work(self, side: Side, request: Request) -> Reply:
        try:
            if reply := side(self, request):
                return reply
            self.problems.append(f"unknown route: {request.method} {request.path}")
            raise not_found()
        except Refusal as refusal:
            return refusal.reply_to(request)
        except Exception:
            self.problems.append(f"{request.method} {request.path} broke the rig:\n{traceback.format_exc()}")
            return Refusal(500, "The rig broke: see its problems").reply_to(request)


def _serve_any(github: FakeGitHub, request: Request) -> Reply | None:
    if request.is_api:
        return (rest if request.kind == "rest" else graph).serve(github, request)
    return smart_http.serve(github, request) or lfs.serve(github, request)
