interactions:
- request:
    body: null
    headers:
      Accept:
      - '*/*'
      Accept-Encoding:
      - gzip, deflate
      Connection:
      - keep-alive
      X-GitHub-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:35793/api/v3/repos/octo/branchrun-state/pulls?head=octo%3Achange&per_page=100&state=all
  response:
    body:
      string: '[]'
    headers:
      Content-Length:
      - '2'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:04:37 GMT
    status:
      code: 200
      message: OK
- request:
    body: '{"base": "main", "head": "change", "title": "Title", "body": "Body", "draft":
      true}'
    headers:
      Accept:
      - '*/*'
      Accept-Encoding:
      - gzip, deflate
      Connection:
      - keep-alive
      Content-Length:
      - '83'
      Content-Type:
      - application/json
      X-GitHub-Api-Version:
      - '2022-11-28'
    method: POST
    uri: http://127.0.0.1:35793/api/v3/repos/octo/branchrun-state/pulls
  response:
    body:
      string: '{"body": "Body", "user": {"login": "octo", "id": 2664336651, "type":
        "User", "url": "http://127.0.0.1:35793/api/v3/users/octo", "avatar_url": "https://example.invalid/",
        "events_url": "", "followers_url": "https://example.invalid/", "following_url":
        "", "gists_url": "", "gravatar_id": null, "html_url": "https://example.invalid/",
        "node_id": "", "organizations_url": "https://example.invalid/", "received_events_url":
        "https://example.invalid/", "repos_url": "https://example.invalid/", "site_admin":
        false, "starred_url": "", "subscriptions_url": "https://example.invalid/"},
        "author_association": "OWNER", "created_at": "2026-12-31T13:04:37Z", "updated_at":
        "2026-12-31T13:04:37Z", "number": 1, "title": "Title", "state": "open", "id":
        10001, "draft": true, "head": {"ref": "change", "label": "octo:change", "sha":
        "5e3621dc6a8477a5f861d856aab51d6b8ce1f3e9", "repo": {"id": 1, "name": "branchrun-state",
        "full_name": "octo/branchrun-state", "owner": {"login": "octo", "id": 2664336651,
        "type": "User", "url": "http://127.0.0.1:35793/api/v3/users/octo", "avatar_url":
        "https://example.invalid/", "events_url": "", "followers_url": "https://example.invalid/",
        "following_url": "", "gists_url": "", "gravatar_id": null, "html_url": "https://example.invalid/",
        "node_id": "", "organizations_url": "https://example.invalid/", "received_events_url":
        "https://example.invalid/", "repos_url": "https://example.invalid/", "site_admin":
        false, "starred_url": "", "subscriptions_url": "https://example.invalid/"},
        "private": true, "visibility": "private", "default_branch": "main", "has_issues":
        true, "clone_url": "http://127.0.0.1:35793/octo/branchrun-state.git", "url":
        "http://127.0.0.1:35793/api/v3/repos/octo/branchrun-state", "html_url": "http://127.0.0.1:35793/octo/branchrun-state",
        "archive_url": "", "assignees_url": "", "blobs_url": "", "branches_url": "",
        "collaborators_url": "", "comments_url": "", "commits_url": "", "compare_url":
        "", "contents_url": "", "contributors_url": "https://example.invalid/", "deployments_url":
        "https://example.invalid/", "description": null, "downloads_url": "https://example.invalid/",
        "events_url": "https://example.invalid/", "fork": false, "forks_url": "https://example.invalid/",
        "git_commits_url": "", "git_refs_url": "", "git_tags_url": "", "hooks_url":
        "https://example.invalid/", "node_id": "", "issue_comment_url": "", "issue_events_url":
        "", "issues_url": "", "keys_url": "", "labels_url": "", "languages_url": "https://example.invalid/",
        "merges_url": "https://example.invalid/", "milestones_url": "", "notifications_url":
        "", "pulls_url": "", "releases_url": "", "stargazers_url": "https://example.invalid/",
        "statuses_url": "", "subscribers_url": "https://example.invalid/", "subscription_url":
        "https://example.invalid/", "tags_url": "https://example.invalid/", "teams_url":
        "https://example.invalid/", "trees_url": "", "forks": 0, "forks_count": 0,
        "git_url": "", "has_downloads": false, "has_projects": false, "has_wiki":
        false, "has_pages": false, "homepage": null, "language": null, "archived":
        false, "disabled": false, "mirror_url": null, "open_issues": 0, "open_issues_count":
        0, "license": null, "pushed_at": null, "size": 0, "ssh_url": "", "stargazers_count":
        0, "svn_url": "https://example.invalid/", "watchers": 0, "watchers_count":
        0, "created_at": null, "updated_at": null}, "user": {"login": "octo", "id":
        2664336651, "type": "User", "url": "http://127.0.0.1:35793/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}}, "base": {"ref": "main",
        "label": "octo:main", "sha": "7149ee082f15928fdbae76e990191b8291627f84", "repo":
        {"id": 1, "name": "branchrun-state", "full_name": "octo/branchrun-state",
        "owner": {"login": "octo", "id": 2664336651, "type": "User", "url": "http://127.0.0.1:35793/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}, "private": true, "visibility":
        "private", "default_branch": "main", "has_issues": true, "clone_url": "http://127.0.0.1:35793/octo/branchrun-state.git",
        "url": "http://127.0.0.1:35793/api/v3/repos/octo/branchrun-state", "html_url":
        "http://127.0.0.1:35793/octo/branchrun-state", "archive_url": "", "assignees_url":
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
        "git_url": "", "has_downloads": false, "has_projects": false, "has_wiki":
        false, "has_pages": false, "homepage": null, "language": null, "archived":
        false, "disabled": false, "mirror_url": null, "open_issues": 0, "open_issues_count":
        0, "license": null, "pushed_at": null, "size": 0, "ssh_url": "", "stargazers_count":
        0, "svn_url": "https://example.invalid/", "watchers": 0, "watchers_count":
        0, "created_at": null, "updated_at": null}, "user": {"login": "octo", "id":
        2664336651, "type": "User", "url": "http://127.0.0.1:35793/api/v3/users/octo",
        "avatar_url": "https://example.invalid/", "events_url": "", "followers_url":
        "https://example.invalid/", "following_url": "", "gists_url": "", "gravatar_id":
        null, "html_url": "https://example.invalid/", "node_id": "", "organizations_url":
        "https://example.invalid/", "received_events_url": "https://example.invalid/",
        "repos_url": "https://example.invalid/", "site_admin": false, "starred_url":
        "", "subscriptions_url": "https://example.invalid/"}}, "issue_url": "http://127.0.0.1:35793/api/v3/repos/octo/branchrun-state/issues/1",
        "url": "http://127.0.0.1:35793/api/v3/repos/octo/branchrun-state/pulls/1",
        "html_url": "http://127.0.0.1:35793/octo/branchrun-state/pull/1", "_links":
        {"comments": {"href": ""}, "commits": {"href": ""}, "statuses": {"href": ""},
        "html": {"href": ""}, "issue": {"href": ""}, "review_comments": {"href": ""},
        "review_comment": {"href": ""}, "self": {"href": ""}}, "assignee": null, "labels":
        [], "closed_at": null, "comments_url": "https://example.invalid/", "commits_url":
        "https://example.invalid/", "diff_url": "https://example.invalid/", "node_id":
        "", "merge_commit_sha": null, "merged_at": null, "milestone": null, "patch_url":
        "https://example.invalid/", "review_comment_url": "", "review_comments_url":
        "https://example.invalid/", "statuses_url": "https://example.invalid/", "locked":
        false, "auto_merge": null, "additions": 0, "changed_files": 0, "comments":
        0, "commits": 0, "deletions": 0, "mergeable": null, "mergeable_state": "",
        "merged": false, "maintainer_can_modify": false, "merged_by": null, "review_comments":
        0}'
    headers:
      Content-Length:
      - '8153'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:04:37 GMT
    status:
      code: 201
      message: Created
version: 1
