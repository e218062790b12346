"""Services beside the agent and the check."""

import socket

import pytest

from runner.work.environment import prepared
from tests.work.bench import running

SECRET = "made-up-value-91be02aa"


@pytest.fixture
def port():
    """One that is free outside a sandbox too."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def web(port):
    return f"python3 -m http.server -b 127.0.0.1 {port}"


def test_a_slow_service_is_waited_for_and_ends_with_the_job(either, port):
    run = either.run(
        "curl -sf 127.0.0.1:$PORT/a.txt",
        repo=either.repo({"a.txt": "served\n"}),
        setup=f"export PORT={port}",
        services=[f"sleep 0.5; {web('$PORT')}"],
        verify="curl -sf 127.0.0.1:$PORT/a.txt",
    )

    assert (run.result.output, run.result.verdict) == ("served\n", "no_change"), run.result
    assert not running(str(port))


def test_a_daemon_counts_as_alive_and_later_services_find_earlier_ones(bench, port):
    services = [f"setsid {web(port)} &", f"curl -sf 127.0.0.1:{port} && {web(port + 1)}"]

    assert bench.output(f"sleep 0.5; curl -sf 127.0.0.1:{port + 1} >/dev/null && echo ok", services=services) == "ok"


@pytest.mark.parametrize(
    ("service", "script", "told"),
    [
        (
            "echo no config for $TOKEN; exit 4",
            "touch ran",
            "exited with code 4 before it was ready (no config for ***)",
        ),
        ("true", "touch ran", "exited with code 0 before it was ready"),
        ("sleep 99", "touch ran", "did not listen"),
        ("{web} & until [ -e work ]; do sleep .05; done; echo crash; exit 5", "touch work; sleep 99", "code 5 (crash)"),
    ],
)
def test_a_service_that_dies_fails_the_job_with_its_log(bench, monkeypatch, port, service, script, told):
    monkeypatch.setattr(prepared, "LISTEN_SECONDS", 0.3 if "sleep 99" in service else 60)
    bench.environ["TOKEN"] = SECRET

    run = bench.run(script, services=[service.replace("{web}", web(port))], secrets=("TOKEN",))

    assert run.result.reason == "setup" and told in run.result.summary, run.result
    assert run.result.files_changed == (("work",) if "work" in script else ())
    assert b"the log of the service" in run.files["stderr.log"] and SECRET.encode() not in run.files["stderr.log"]


def test_their_files_are_not_in_the_patch_and_a_fix_round_gets_fresh_ones(bench, port):
    on_exit = "trap 'touch dump.rdb' TERM"
    data = "mkdir data few ~/data && touch data/{1..101} few/1"
    service = f"{data} && date +%N >> made/state && {on_exit} && {web(port)} >server.log 2>&1; true"
    script = "date +%N | tee data/rows >> made/state; test -e first && touch second; touch first; git add -A"

    run = bench.run(
        script,
        repo=bench.repo({"a.txt": ""}),
        setup="mkdir made; touch made/state",
        services=[service],
        verify="test -e second -a ! -e data/rows",
        fix_rounds=1,
    )

    assert (run.result.verdict, run.result.files_changed) == ("proven", ("first", "second")), run.result
    assert "The services write to data, dump.rdb, few/1" in " ".join(run.result.notes)


@pytest.mark.slow
def test_what_the_agent_puts_beside_their_files_is_its_own(bench, port):
    later = "until [ -e data/seed.sql ]; do sleep .05; done; exec sleep 99 > data/late.log"
    service = f"mkdir -p data && test ! -e data/app.db && touch data/app.db && {{ ({later}) & {web(port)}; }}"
    script = (
        "test -e data/seed.sql && touch data/second || touch data/seed.sql;"
        "until [ -e data/late.log ]; do sleep .05; done"
    )

    run = bench.run(script, repo=bench.repo({"a": ""}), services=[service], verify="test -e data/second", fix_rounds=1)

    assert (run.result.verdict, run.result.files_changed) == ("proven", ("data/second", "data/seed.sql")), run.result


def test_a_timeout_is_not_blamed_on_a_service(bench, port):
    assert bench.run("sleep 99", services=[web(port)], timeout=2).result.reason == "timeout"


@pytest.mark.slow
def test_each_run_of_the_check_gets_a_fresh_postgresql(request, user, project, substrate):
    user.install("postgres")
    if substrate == "gha":
        request.getfixturevalue("github").runner_env["PATH"] = user.env["PATH"]
    user.write("schema.sql", "create table users (id int);\n")
    user.write(
        ".branchrun/config.yaml",
        "setup: initdb --no-sync .pgdata\nservices: [postgres -F -D .pgdata]\n"
        "env: {PGHOST: localhost, PGDATABASE: postgres}\n"
        "verify: psql -v ON_ERROR_STOP=1 -f schema.sql -c 'select name from users'\n",
    )
    script = "echo 'create table users (name text);' > schema.sql; psql -qf schema.sql; psql -Atc 'select version()'"

    result = user.result(user.spawn(script, "--repo", ".", code=None))

    assert (result["verification"] or {}).get("verdict") == "proven", result
    assert result["output"].startswith("PostgreSQL") and result["files_changed"] == ["schema.sql"]
