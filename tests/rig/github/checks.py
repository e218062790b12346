"""Verdicts on a repo's commits that a test only records: statuses, Actions' checks and other Apps' checks."""

import json
from typing import TYPE_CHECKING

from tests.rig.github.clock import Time
from tests.rig.github.workflow import FOLDER, Workflow

if TYPE_CHECKING:
    from tests.rig.github.repo import Repo
    from tests.rig.github.run import Run


class CheckActions:
    def add_status(
        self: "Repo",
        sha: str,
        state: str,
        context: str,
        description: str | None = "",
        target_url: str | None = None,
        user: str = "octo",
        at: Time = None,
    ) -> dict:
        status = {"sha": sha, "state": state, "context": context, "description": description, "target_url": target_url}
        self.statuses.append(
            status := {**status, "user": user, "id": next(self.ids), "created_at": self.clock.tick(at)}
        )
        return status

    def add_check(
        self: "Repo",
        sha: str,
        name: str,
        conclusion: str | None,
        log: str = "",
        workflow: str = "ci.yml",
        event: str = "pull_request",
    ) -> "Run":
        """Record a run whose one job has this name. The run is named after its workflow, as on GitHub."""
        real = Workflow.at(self, sha, workflow)
        job = {"name": name, "runs-on": "ubuntu-24.04", "steps": []}
        document = {"name": real.name if real else FOLDER + workflow, "on": event, "jobs": {"check": job}}
        definition = Workflow(workflow, json.dumps(document, ensure_ascii=False))
        with self.github.lock:
            self.follow_heads()
            branches = [pull["head"] for pull in self.pulls if pull["head_sha"] == sha]
            branches += [branch for branch, tip in self.branches().items() if tip == sha]
            run = self.github.queue(self, definition, [*branches, self.default_branch][0], sha, event, {}, "octo")
            run.recorded_log = log
            return run.set("completed" if conclusion else "in_progress", conclusion)

    def add_app_check(
        self: "Repo", sha: str, name: str, conclusion: str | None, summary: str, text: str = "", app: str = "other-ci"
    ) -> dict:
        check = {"sha": sha, "name": name, "conclusion": conclusion, "summary": summary, "text": text, "app": app}
        self.app_checks.append(check := {**check, "id": next(self.ids), "created_at": self.clock.tick()})
        return check
