"""Keeping a thread's pull request in step with its jobs, and its jobs with the pull request.

`job.json` holds the plan for the pull request, and `pull.json` what became of it. A job that has ended with a plan and
no settled note is due, and any poll with a token for the repo delivers it. Each write to GitHub happens once:

- A commit's push is a compare-and-swap, and its message names its job.
- The pull request is looked for by its branch, and GitHub refuses a second open one.
- A comment is claimed in `pull.json` first, and carries the claim's random mark.
- A round for a comment or a check has that one's key in its `job.json`, and a round has only one id.

A round's base is where the pull request left its base branch, and all since then is its earlier patch. So `diff`,
`apply` and the verdict mean what they do in any thread.
"""
