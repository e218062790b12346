interactions:
- request:
    body: '{"ref": "main", "inputs": {"jobs": "one", "ticket": "0a1b2c3d"}, "return_run_details":
      true}'
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Content-Length:
      - '92'
      Content-Type:
      - application/json
      Host:
      - 127.0.0.1:40333
      X-Github-Api-Version:
      - '2022-11-28'
    method: POST
    uri: http://127.0.0.1:40333/api/v3/repos/octo/branchrun-state/actions/workflows/branchrun-job.yml/dispatches
  response:
    body:
      string: '{"workflow_run_id": 20000000001, "run_url": "http://127.0.0.1:40333/api/v3/repos/octo/branchrun-state/actions/runs/20000000001",
        "html_url": "http://127.0.0.1:40333/octo/branchrun-state/actions/runs/20000000001"}'
    headers:
      Content-Length:
      - '212'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:31 GMT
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
      - 127.0.0.1:40333
      X-Github-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:40333/api/v3/repos/octo/branchrun-state/actions/runs/20000000001/jobs
  response:
    body:
      string: '{"total_count": 1, "jobs": [{"id": 2000000000101, "run_id": 20000000001,
        "name": "run", "head_sha": "4002a68530cfb27710c250b8bcb30ad1f627adb8", "created_at":
        "2026-12-31T13:03:31Z", "started_at": "2026-12-31T13:03:31Z", "completed_at":
        "2026-12-31T13:03:31Z", "check_run_url": "http://127.0.0.1:40333/api/v3/repos/octo/branchrun-state/check-runs/2000000000101",
        "steps": [], "status": "completed", "conclusion": "failure", "run_attempt":
        1, "url": "http://127.0.0.1:40333/api/v3/repos/octo/branchrun-state/actions/jobs/2000000000101",
        "html_url": "http://127.0.0.1:40333/octo/branchrun-state/actions/runs/20000000001/job/2000000000101",
        "node_id": "", "run_url": "", "workflow_name": null, "head_branch": null,
        "labels": [], "runner_id": null, "runner_name": null, "runner_group_id": null,
        "runner_group_name": null}]}'
    headers:
      Content-Length:
      - '818'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:31 GMT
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
      - 127.0.0.1:40333
      X-Github-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:40333/api/v3/repos/octo/branchrun-state/check-runs/2000000000101/annotations
  response:
    body:
      string: '[{"path": ".github", "annotation_level": "failure", "title": "", "message":
        "The job was not started because recent account payments have failed or your
        spending limit needs to be increased. Please check the ''Billing & plans''
        section in your settings", "blob_href": "", "start_line": 0, "end_line": 0,
        "start_column": null, "end_column": null, "raw_details": null}]'
    headers:
      Content-Length:
      - '365'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:31 GMT
    status:
      code: 200
      message: OK
version: 1
