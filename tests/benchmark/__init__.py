"""branchrun side by side with what a user would do instead. Run it with `python3 tests/run.py --benchmark`.

docs/figures.md has the headline figures and the hardware. Each row's docstring has its method, and the raw measurements
behind those figures. Name rows to run only those: `--benchmark batch single`. The rows history, thousand, waiting,
watch, crowd, start, attachment and campaign take about 45 of the 70 minutes.

A row's two sides are measured one after the other, as whole processes. A time is from a single run unless the row takes
medians. GitHub is the loopback one, which shares the machine's cores and adds 50 ms to each request. It enforces
GitHub's rate limits, except for set-ups and baselines. The model is scripted.
"""
