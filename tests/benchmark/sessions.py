"""How much of a fix round's first request a provider's prompt cache could serve."""

from runner.agents.adapters import ADAPTERS
from tests.benchmark.stage import Row
from tests.rig.model import ScriptedModel, run, say
from tests.rig.prefix import shared_prefix

CHECK = "test -f fixed || { seq -f 'FAILED test_%g - AssertionError' 10; exit 1; }"


def fix_round(stage):
    """Run each real CLI in a sandbox, with four tool calls before the fix round, of which three print 100 lines.

    The share is the prefix that the request has in common with the last one, by characters of tools, system prompt and
    messages, without cache marks. No provider's cache is asked.

    Measured: claude 98%, codex 98%, opencode 98%, pi 97% and gemini 99%.
    """
    for agent in (name for name, adapter in ADAPTERS.items() if adapter.sessions):
        user = stage.user(agent, on_github=False)
        user.install("node", agent)
        with ScriptedModel() as model:
            user.env |= model.env()
            reads = [run(f"seq -f 'Line %g of file {number}, as long as a line of code.' 100") for number in range(3)]
            model.script(*reads, run("touch begun"), say("Done."), run("touch fixed"), say("Mended."))
            options = ("--verify", CHECK, "--fix-rounds", 1, "--repo", "none", "--substrate", "local")
            job = user.spawn("Mend it.", *options, kind=agent)
        assert user.result(job)["verification"]["fix_rounds"] == 1
        share = shared_prefix(*model.requests[4:6])
        yield Row(
            f"{agent}: a fix round's first request", "", "", f"{share:.1%} is the last one's", "90%", share >= 0.9
        )
