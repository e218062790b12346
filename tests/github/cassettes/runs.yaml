interactions:
- request:
    body: '{"ref": "main", "inputs": {"jobs": "one two", "ticket": "0a1b2c3d"}, "return_run_details":
      true}'
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Content-Length:
      - '96'
      Content-Type:
      - application/json
      Host:
      - 127.0.0.1:34257
      X-Github-Api-Version:
      - '2022-11-28'
    method: POST
    uri: http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/workflows/branchrun-job.yml/dispatches
  response:
    body:
      string: '{"workflow_run_id": 20000000001, "run_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001",
        "html_url": "http://127.0.0.1:34257/octo/branchrun-state/actions/runs/20000000001"}'
    headers:
      Content-Length:
      - '212'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:04:35 GMT
    status:
      code: 200
      message: OK
- request:
    body: null
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Host:
      - 127.0.0.1:34257
      X-Github-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/workflows/branchrun-job.yml/runs?per_page=100&page=1
  response:
    body:
      string: '{"total_count": 1, "workflow_runs": [{"id": 20000000001, "name": "branchrun
        job", "display_title": "0a1b2c3d: one two", "path": ".github/workflows/branchrun-job.yml",
        "workflow_id": 3991206359, "run_number": 1, "event": "workflow_dispatch",
        "head_branch": "main", "head_sha": "dbfb677528f09d1016059f38d2971642443f9c9e",
        "actor": {"login": "octo", "id": 2664336651, "type": "User", "url": "http://127.0.0.1:34257/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "created_at": "2026-12-31T13:04:35Z",
        "run_started_at": "2026-12-31T13:04:35Z", "updated_at": "2026-12-31T13:04:35Z",
        "repository": {"id": 1, "name": "branchrun-state", "full_name": "octo/branchrun-state",
        "owner": {"login": "octo", "id": 2664336651, "type": "User", "url": "http://127.0.0.1:34257/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "private": true, "visibility":
        "private", "default_branch": "main", "has_issues": true, "clone_url": "http://127.0.0.1:34257/octo/branchrun-state.git",
        "url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state", "html_url":
        "http://127.0.0.1:34257/octo/branchrun-state", "archive_url": "", "assignees_url":
        "", "blobs_url": "", "branches_url": "", "collaborators_url": "", "comments_url":
        "", "commits_url": "", "compare_url": "", "contents_url": "", "contributors_url":
        "https://example.invalid/", "deployments_url": "https://example.invalid/",
        "description": null, "downloads_url": "https://example.invalid/", "events_url":
        "https://example.invalid/", "fork": false, "forks_url": "https://example.invalid/",
        "git_commits_url": "", "git_refs_url": "", "git_tags_url": "", "hooks_url":
        "https://example.invalid/", "node_id": "", "issue_comment_url": "", "issue_events_url":
        "", "issues_url": "", "keys_url": "", "labels_url": "", "languages_url": "https://example.invalid/",
        "merges_url": "https://example.invalid/", "milestones_url": "", "notifications_url":
        "", "pulls_url": "", "releases_url": "", "stargazers_url": "https://example.invalid/",
        "statuses_url": "", "subscribers_url": "https://example.invalid/", "subscription_url":
        "https://example.invalid/", "tags_url": "https://example.invalid/", "teams_url":
        "https://example.invalid/", "trees_url": ""}, "head_repository": {"id": 1,
        "name": "branchrun-state", "full_name": "octo/branchrun-state", "owner": {"login":
        "octo", "id": 2664336651, "type": "User", "url": "http://127.0.0.1:34257/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "private": true, "visibility":
        "private", "default_branch": "main", "has_issues": true, "clone_url": "http://127.0.0.1:34257/octo/branchrun-state.git",
        "url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state", "html_url":
        "http://127.0.0.1:34257/octo/branchrun-state", "archive_url": "", "assignees_url":
        "", "blobs_url": "", "branches_url": "", "collaborators_url": "", "comments_url":
        "", "commits_url": "", "compare_url": "", "contents_url": "", "contributors_url":
        "https://example.invalid/", "deployments_url": "https://example.invalid/",
        "description": null, "downloads_url": "https://example.invalid/", "events_url":
        "https://example.invalid/", "fork": false, "forks_url": "https://example.invalid/",
        "git_commits_url": "", "git_refs_url": "", "git_tags_url": "", "hooks_url":
        "https://example.invalid/", "node_id": "", "issue_comment_url": "", "issue_events_url":
        "", "issues_url": "", "keys_url": "", "labels_url": "", "languages_url": "https://example.invalid/",
        "merges_url": "https://example.invalid/", "milestones_url": "", "notifications_url":
        "", "pulls_url": "", "releases_url": "", "stargazers_url": "https://example.invalid/",
        "statuses_url": "", "subscribers_url": "https://example.invalid/", "subscription_url":
        "https://example.invalid/", "tags_url": "https://example.invalid/", "teams_url":
        "https://example.invalid/", "trees_url": ""}, "pull_requests": [], "status":
        "queued", "conclusion": null, "run_attempt": 1, "url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001",
        "html_url": "http://127.0.0.1:34257/octo/branchrun-state/actions/runs/20000000001",
        "cancel_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/cancel",
        "rerun_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/rerun",
        "jobs_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/jobs",
        "logs_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/logs",
        "node_id": "", "head_commit": null, "check_suite_url": "", "artifacts_url":
        "", "workflow_url": ""}]}'
    headers:
      Content-Length:
      - '5811'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:04:35 GMT
    status:
      code: 200
      message: OK
- request:
    body: null
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Host:
      - 127.0.0.1:34257
      X-Github-Api-Version:
      - '2022-11-28'
    method: POST
    uri: http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/cancel
  response:
    body:
      string: '{}'
    headers:
      Content-Length:
      - '2'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:04:35 GMT
    status:
      code: 202
      message: Accepted
- request:
    body: null
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Host:
      - 127.0.0.1:34257
      X-Github-Api-Version:
      - '2022-11-28'
    method: POST
    uri: http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/force-cancel
  response:
    body:
      string: '{"message": "Cannot cancel a workflow run that is completed.", "documentation_url":
        "https://docs.github.com/rest", "status": "409"}'
    headers:
      Content-Length:
      - '132'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:04:35 GMT
    status:
      code: 409
      message: Conflict
- request:
    body: null
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Host:
      - 127.0.0.1:34257
      X-Github-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001
  response:
    body:
      string: '{"id": 20000000001, "name": "branchrun job", "display_title": "0a1b2c3d:
        one two", "path": ".github/workflows/branchrun-job.yml", "workflow_id": 3991206359,
        "run_number": 1, "event": "workflow_dispatch", "head_branch": "main", "head_sha":
        "dbfb677528f09d1016059f38d2971642443f9c9e", "actor": {"login": "octo", "id":
        2664336651, "type": "User", "url": "http://127.0.0.1:34257/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "created_at": "2026-12-31T13:04:35Z",
        "run_started_at": "2026-12-31T13:04:35Z", "updated_at": "2026-12-31T13:04:35Z",
        "repository": {"id": 1, "name": "branchrun-state", "full_name": "octo/branchrun-state",
        "owner": {"login": "octo", "id": 2664336651, "type": "User", "url": "http://127.0.0.1:34257/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "private": true, "visibility":
        "private", "default_branch": "main", "has_issues": true, "clone_url": "http://127.0.0.1:34257/octo/branchrun-state.git",
        "url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state", "html_url":
        "http://127.0.0.1:34257/octo/branchrun-state", "archive_url": "", "assignees_url":
        "", "blobs_url": "", "branches_url": "", "collaborators_url": "", "comments_url":
        "", "commits_url": "", "compare_url": "", "contents_url": "", "contributors_url":
        "https://example.invalid/", "deployments_url": "https://example.invalid/",
        "description": null, "downloads_url": "https://example.invalid/", "events_url":
        "https://example.invalid/", "fork": false, "forks_url": "https://example.invalid/",
        "git_commits_url": "", "git_refs_url": "", "git_tags_url": "", "hooks_url":
        "https://example.invalid/", "node_id": "", "issue_comment_url": "", "issue_events_url":
        "", "issues_url": "", "keys_url": "", "labels_url": "", "languages_url": "https://example.invalid/",
        "merges_url": "https://example.invalid/", "milestones_url": "", "notifications_url":
        "", "pulls_url": "", "releases_url": "", "stargazers_url": "https://example.invalid/",
        "statuses_url": "", "subscribers_url": "https://example.invalid/", "subscription_url":
        "https://example.invalid/", "tags_url": "https://example.invalid/", "teams_url":
        "https://example.invalid/", "trees_url": ""}, "head_repository": {"id": 1,
        "name": "branchrun-state", "full_name": "octo/branchrun-state", "owner": {"login":
        "octo", "id": 2664336651, "type": "User", "url": "http://127.0.0.1:34257/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "private": true, "visibility":
        "private", "default_branch": "main", "has_issues": true, "clone_url": "http://127.0.0.1:34257/octo/branchrun-state.git",
        "url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state", "html_url":
        "http://127.0.0.1:34257/octo/branchrun-state", "archive_url": "", "assignees_url":
        "", "blobs_url": "", "branches_url": "", "collaborators_url": "", "comments_url":
        "", "commits_url": "", "compare_url": "", "contents_url": "", "contributors_url":
        "https://example.invalid/", "deployments_url": "https://example.invalid/",
        "description": null, "downloads_url": "https://example.invalid/", "events_url":
        "https://example.invalid/", "fork": false, "forks_url": "https://example.invalid/",
        "git_commits_url": "", "git_refs_url": "", "git_tags_url": "", "hooks_url":
        "https://example.invalid/", "node_id": "", "issue_comment_url": "", "issue_events_url":
        "", "issues_url": "", "keys_url": "", "labels_url": "", "languages_url": "https://example.invalid/",
        "merges_url": "https://example.invalid/", "milestones_url": "", "notifications_url":
        "", "pulls_url": "", "releases_url": "", "stargazers_url": "https://example.invalid/",
        "statuses_url": "", "subscribers_url": "https://example.invalid/", "subscription_url":
        "https://example.invalid/", "tags_url": "https://example.invalid/", "teams_url":
        "https://example.invalid/", "trees_url": ""}, "pull_requests": [], "status":
        "completed", "conclusion": "cancelled", "run_attempt": 1, "url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001",
        "html_url": "http://127.0.0.1:34257/octo/branchrun-state/actions/runs/20000000001",
        "cancel_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/cancel",
        "rerun_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/rerun",
        "jobs_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/jobs",
        "logs_url": "http://127.0.0.1:34257/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/logs",
        "node_id": "", "head_commit": null, "check_suite_url": "", "artifacts_url":
        "", "workflow_url": ""}'
    headers:
      Content-Length:
      - '5782'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:04:35 GMT
    status:
      code: 200
      message: OK
version: 1
