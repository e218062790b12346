"""The script that a user would write instead, on the same HTTP client: `submit COUNT`, or `poll FILE`."""

import base64
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from ghapi.core import GhApi

REPO = os.environ["BRANCHRUN_STATE_REPO"]
URL = f"{os.environ['GITHUB_SERVER_URL']}/{REPO}.git"
CREDENTIALS = base64.b64encode(f"x-access-token:{os.environ['GH_TOKEN']}".encode()).decode()
api = GhApi(*REPO.split("/"), token=os.environ["GH_TOKEN"], gh_host=os.environ["GITHUB_API_URL"])


def git(folder, *args):
    options = [
        "-c",
        f"http.extraHeader=Authorization: Basic {CREDENTIALS}",
        "-c",
        "user.name=n",
        "-c",
        "user.email=n@n",
    ]
    return subprocess.run(["git", *options, *args], cwd=folder, check=True, capture_output=True).stdout


def submit(count):
    for _ in range(int(count)):
        job = uuid.uuid4().hex
        with tempfile.TemporaryDirectory() as folder:
            git(folder, "clone", "--depth", "1", URL, ".")
            Path(folder, "task.txt").write_text(job)
            git(folder, "add", "task.txt")
            git(folder, "commit", "-m", job)
            git(folder, "push", "origin", f"HEAD:refs/heads/job/{job}")
        api.actions.create_workflow_dispatch("branchrun-job.yml", ref="main", inputs={"jobs": job})


def poll(path):
    folder = Path(path).parent
    git(folder, "init")
    for job, run_id in json.loads(Path(path).read_text()).items():
        git(folder, "fetch", URL, f"job/{job}")
        if not git(folder, "ls-tree", "FETCH_HEAD", "result.json"):
            api.actions.get_workflow_run(run_id)


{"submit": submit, "poll": poll}[sys.argv[1]](sys.argv[2])
