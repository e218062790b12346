interactions:
- request:
    body: null
    headers:
      Accept:
      - application/vnd.github.machine-man-preview+json
      Accept-Encoding:
      - gzip, deflate
      Connection:
      - keep-alive
      X-GitHub-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:39801/api/v3/repos/octo/branchrun-state/installation
  response:
    body:
      string: '{"id": 7, "app_id": 7, "app_slug": "app-7", "account": {"login": "octo",
        "id": 2664336651, "type": "User", "url": "http://127.0.0.1:39801/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/", "name": "", "slug": "",
        "created_at": null, "updated_at": null}, "permissions": {"actions": "write",
        "administration": "write", "contents": "write", "issues": "write", "pull_requests":
        "write", "secrets": "write", "workflows": "write", "checks": "write"}, "access_tokens_url":
        "http://127.0.0.1:39801/api/v3/app/installations/7/access_tokens", "target_id":
        0, "target_type": "", "single_file_name": null, "repository_selection": "all",
        "html_url": "https://example.invalid/", "repositories_url": "https://example.invalid/",
        "events": [], "created_at": "2026-01-01T00:00:00Z", "updated_at": "2026-01-01T00:00:00Z",
        "suspended_by": null, "suspended_at": null}'
    headers:
      Content-Length:
      - '1264'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:34 GMT
    status:
      code: 200
      message: OK
- request:
    body: '{"permissions": {}}'
    headers:
      Accept:
      - application/vnd.github.machine-man-preview+json
      Accept-Encoding:
      - gzip, deflate
      Connection:
      - keep-alive
      Content-Length:
      - '19'
      Content-Type:
      - application/json
      X-GitHub-Api-Version:
      - '2022-11-28'
    method: POST
    uri: http://127.0.0.1:39801/api/v3/app/installations/7/access_tokens
  response:
    body:
      string: '{"token": "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", "expires_at":
        "2026-12-31T14:03:35Z", "permissions": {"actions": "write", "administration":
        "write", "contents": "write", "issues": "write", "pull_requests": "write",
        "secrets": "write", "workflows": "write", "checks": "write"}}'
    headers:
      Content-Length:
      - '282'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:35 GMT
    status:
      code: 201
      message: Created
- request:
    body: null
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Host:
      - 127.0.0.1:39801
      X-Github-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:39801/api/v3/repos/octo/branchrun-state
  response:
    body:
      string: '{"id": 1, "name": "branchrun-state", "full_name": "octo/branchrun-state",
        "owner": {"login": "octo", "id": 2664336651, "type": "User", "url": "http://127.0.0.1:39801/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "private": true, "visibility":
        "private", "default_branch": "main", "has_issues": true, "clone_url": "http://127.0.0.1:39801/octo/branchrun-state.git",
        "url": "http://127.0.0.1:39801/api/v3/repos/octo/branchrun-state", "html_url":
        "http://127.0.0.1:39801/octo/branchrun-state", "archive_url": "", "assignees_url":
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
        "https://example.invalid/", "trees_url": "", "forks": 0, "forks_count": 0,
        "git_url": "", "has_projects": false, "has_wiki": false, "has_pages": false,
        "has_discussions": false, "homepage": null, "language": null, "archived":
        false, "disabled": false, "mirror_url": null, "open_issues": 0, "open_issues_count":
        0, "license": null, "pushed_at": "2026-01-01T00:00:00Z", "size": 0, "ssh_url":
        "", "stargazers_count": 0, "svn_url": "https://example.invalid/", "watchers":
        0, "watchers_count": 0, "created_at": "2026-01-01T00:00:00Z", "updated_at":
        "2026-01-01T00:00:00Z", "network_count": 0, "subscribers_count": 0}'
    headers:
      Content-Length:
      - '2569'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:35 GMT
    status:
      code: 200
      message: OK
version: 1
