interactions:
- request:
    body: null
    headers:
      Accept:
      - application/vnd.github+json
      Connection:
      - close
      Host:
      - 127.0.0.1:40061
      X-Github-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:40061/api/v3/repos/octo/branchrun-state/actions/secrets?per_page=100&page=1
  response:
    body:
      string: '{"total_count": 0, "secrets": []}'
    headers:
      Content-Length:
      - '33'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:32 GMT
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
      - 127.0.0.1:40061
      X-Github-Api-Version:
      - '2022-11-28'
    method: GET
    uri: http://127.0.0.1:40061/api/v3/repos/octo/branchrun-state/actions/organization-secrets?per_page=100&page=1
  response:
    body:
      string: '{"total_count": 0, "secrets": []}'
    headers:
      Content-Length:
      - '33'
      Content-Type:
      - application/json; charset=utf-8
      Date:
      - Thu, 31 Dec 2026 13:03:32 GMT
    status:
      code: 200
      message: OK
version: 1
