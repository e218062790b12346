"""Real inference: pi, through the box and the gateway, to llama-server with a small model.

It runs SmolLM2-135M-Instruct in each of three protocols, and compares the job's token counts with the server's own.
That takes about 15 seconds on two cores of an AMD EPYC, and needs Linux on x86-64. The first run downloads 480 MB from
conda-forge and Hugging Face, or from the hub in HF_ENDPOINT.
"""

import pytest
import yaml

from tests.rig.llama_server import CONTEXT_SIZE, serving
from tests.rig.user import until

pytestmark = pytest.mark.slow

# The protocol, pi's name for it, and a question that the model answers in one sentence before it stops by itself.
JOBS = [
    ("chat", "openai-completions", "What is the capital of France?", "Paris"),
    ("responses", "openai-responses", "What is the capital of Italy?", "Rome"),
    ("anthropic", "anthropic-messages", "What is the capital of Japan?", "Tokyo"),
]


def write_kind(user, server, api):
    provider = {
        "name": "llama",
        "base_url": f"{server.url}/v1",
        "api": api,
        "model": "smollm2",
        "context_size": CONTEXT_SIZE,
        "output_limit": 64,
    }
    kind = {"agent": "pi", "tools": [], "providers": [provider]}
    user.write(user.config / f"kinds/{api}.yaml", yaml.safe_dump(kind))


@pytest.mark.whole
def test_a_real_model_answers_in_three_protocols_and_usage_equals_its_servers_counters(user, tmp_path):
    """One server takes all three jobs, so that the later ones find pi's system prompt in its cache."""
    user.install("node", "pi")
    with serving(tmp_path) as server:
        for earlier_jobs, (api, pis_name, question, city) in enumerate(JOBS):
            write_kind(user, server, api)
            before = server.counters()

            job = user.spawn(question, kind=api, code=None)

            result = user.result(job)
            assert (result["status"], result["sandbox"]) == ("done", "bubblewrap"), f"{api}: {result['summary']}"
            assert city in result["output"], api
            assert f'"api":"{pis_name}"' in user.run("logs", job).stdout

            usage = result["usage"]
            counted = {name: value - before[name] for name, value in server.counters().items()}
            assert (result["usage_source"], usage["requests"]) == ("gateway", 1), api
            assert usage["input_tokens"] == counted["prompt_tokens_total"], api
            assert usage["output_tokens"] == counted["tokens_predicted_total"], api

            # No counter has the cached tokens. They are the rest of the context, which the last token never enters.
            context = until(lambda done=earlier_jobs: server.context_lengths()[done:])[0]
            cached = context + 1 - counted["prompt_tokens_total"] - counted["tokens_predicted_total"]
            assert (usage["cache_read_tokens"], usage["cache_write_tokens"]) == (cached, 0), api
            assert bool(cached) == bool(earlier_jobs), api
