"""The four model protocols as the scripted model speaks them. It shares no code with the gateway that it tests."""

import json
import re
import uuid
from dataclasses import dataclass, field
from functools import cached_property

# What every reply reports. The output includes the reasoning.
COUNTS = {"input": 1000, "output": 50, "cache_read": 200, "cache_write": 30}
REASONING = 20
SENT = COUNTS["input"] + COUNTS["cache_read"]
PATHS = {
    "anthropic": "/v1/messages",
    "responses": "/responses",
    "chat": "/chat/completions",
    "gemini": "enerateContent",
}


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tool: str | None = None
    arguments: dict = field(default_factory=dict)
    namespace: str | None = None
    code: str | None = None  # In place of arguments, for the `exec` tool through which codex calls the others.
    status: int = 200
    retry_after: float | None = None
    delay: float = 0
    cut_off: bool = False
    at_limit: bool = False
    error: dict = field(default_factory=dict)  # More fields of an error, such as its `type`.
    headers: dict[str, str] = field(default_factory=dict)
    in_stream: bool = False  # The error comes with status 200, after the events that open a reply.
    stall: str | None = None  # Where the reply goes silent for good: after its `head`, or its first `content`.


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]
    body: dict

    @property
    def api(self) -> str | None:
        return next((api for api, end in PATHS.items() if self.path.partition("?")[0].endswith(end)), None)

    @property
    def key(self) -> str:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key") or self.headers.get("x-goog-api-key") or bearer

    @property
    def model(self) -> str:
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream")) or "streamGenerateContent" in self.path

    @property
    def messages(self) -> list[dict]:
        found = self.body.get("messages") or self.body.get("contents") or self.body.get("input")
        return found if isinstance(found, list) else []

    @property
    def turn(self) -> int:
        """How many replies the conversation already holds."""
        calls = ("function_call", "custom_tool_call")
        return sum(item.get("role") in ("assistant", "model") or item.get("type") in calls for item in self.messages)

    @cached_property
    def text(self) -> str:
        """Every string in the request: system prompt, prompt, tool descriptions and tool results."""
        return "\n".join(_strings(self.body))

    @cached_property
    def tools(self) -> dict[str, dict]:
        """The tools on offer, by name. Those that codex offers inside `exec` are marked `nested`."""
        found = {}
        listed = [tool for holder in (self.body, *self.messages) for tool in holder.get("tools") or ()]
        for entry in listed:
            for tool in entry.get("functionDeclarations", entry.get("tools", [entry.get("function", entry)])):
                namespace = entry["name"] if entry.get("type") == "namespace" else None
                found[tool.get("name") or tool.get("type", "")] = tool | {"namespace": namespace}
                if tool.get("type") == "custom":
                    nested = re.findall(r"^#+ `(\w+)`", tool.get("description", ""), re.MULTILINE)
                    found |= {name: {"nested": True} for name in nested}
        return found


def _strings(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def tool_call(request: Request, name: str, arguments: dict) -> Reply:
    """A tool that is not on offer is called all the same, as a wayward model would."""
    if name not in request.tools:
        name = next((offered for offered in request.tools if offered.endswith(f"_{name}")), name)
    tool = request.tools.get(name, {})
    if tool.get("nested") or (not tool and request.tools.get("exec", {}).get("type") == "custom"):
        code = f"text(await tools.{name}({json.dumps(arguments.get('input', arguments))}))"
        return Reply(tool="exec", namespace=request.tools["exec"]["namespace"], code=code)
    if "description" in tool.get("parameters", tool.get("input_schema", {})).get("required", ()):
        arguments = {"description": "A scripted call"} | arguments
    return Reply(tool=name, arguments=arguments, namespace=tool.get("namespace"))


def document(request: Request, reply: Reply) -> dict:
    return {"anthropic": _anthropic, "responses": _responses, "chat": _chat, "gemini": _gemini}[request.api](
        request, reply
    )


def stream(request: Request, reply: Reply) -> list[str]:
    split = {"anthropic": _anthropic_events, "responses": _responses_events, "chat": _chat_events}
    whole = document(request, reply)
    before, after = split.get(request.api, _gemini_events)(whole)
    if request.api == "chat" and not request.body.get("stream_options", {}).get("include_usage"):
        after = after[:-1]
    events = before if reply.cut_off else before + after
    return _lines(events) + (["data: [DONE]\n\n"] if request.api == "chat" and not reply.cut_off else [])


def head(request: Request) -> list[str]:
    """What a stream holds before its first content."""
    whole = document(request, Reply())
    if request.api == "anthropic":
        return _lines([*_anthropic_events(whole)[0][:2], {"type": "ping"}])
    if request.api == "responses":
        return _lines(_responses_events(whole)[0][:3])
    return [": PROCESSING\n\n", *_lines(_chat_events(whole)[0])] if request.api == "chat" else []


def error(reply: Reply) -> dict:
    return {"type": "error", "error": {"type": "error", "code": reply.status, "message": reply.text} | reply.error}


def failed_stream(request: Request, reply: Reply) -> list[str]:
    """Each protocol has its own way to say what status an error would have had."""
    said = {"message": reply.text}
    if request.api == "anthropic":
        types = {400: "invalid_request_error", 429: "rate_limit_error", 529: "overloaded_error"}
        event = {"type": "error", "error": said | {"type": types.get(reply.status, "api_error")} | reply.error}
    elif request.api == "responses":
        codes = {400: "context_length_exceeded", 429: "rate_limit_exceeded", 529: "server_is_overloaded"}
        failed = {"status": "failed", "error": said | {"code": codes.get(reply.status, "server_error")} | reply.error}
        event = {"type": "response.failed", "response": failed}
    else:
        event = {"error": said | {"code": reply.status} | reply.error}
    return head(request) + _lines([event])


def _lines(events: list[dict]) -> list[str]:
    return [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]


def _ending(reply: Reply, answered: str, called: str, at_limit: str) -> str:
    if reply.at_limit:
        return at_limit
    return called if reply.tool else answered


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _anthropic(request: Request, reply: Reply) -> dict:
    use = {"type": "tool_use", "id": _id("toolu"), "name": reply.tool, "input": reply.arguments}
    return {
        "id": _id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [use if reply.tool else {"type": "text", "text": reply.text}],
        "stop_reason": _ending(reply, "end_turn", "tool_use", "max_tokens"),
        "usage": {
            "input_tokens": COUNTS["input"],
            "output_tokens": COUNTS["output"],
            "cache_read_input_tokens": COUNTS["cache_read"],
            "cache_creation_input_tokens": COUNTS["cache_write"],
        },
    }


def _anthropic_events(whole: dict) -> tuple[list, list]:
    block = whole["content"][0]
    if "input" in block:
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    end = {"delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": COUNTS["output"]}}
    return [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
    ], [{"type": "content_block_stop", "index": 0}, {"type": "message_delta", **end}, {"type": "message_stop"}]


def _openai_usage(into: str, out: str) -> dict:
    return {
        into: SENT,
        out: COUNTS["output"],
        "total_tokens": SENT + COUNTS["output"],
        f"{into}_details": {"cached_tokens": COUNTS["cache_read"]},
        f"{out}_details": {"reasoning_tokens": REASONING},
    }


def _responses(request: Request, reply: Reply) -> dict:
    called = {"call_id": _id("call"), "name": reply.tool} | ({"namespace": reply.namespace} if reply.namespace else {})
    if reply.code:
        item = {"type": "custom_tool_call", "id": _id("ctc"), "input": reply.code, **called}
    elif reply.tool:
        item = {"type": "function_call", "id": _id("fc"), "arguments": json.dumps(reply.arguments), **called}
    else:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    status = "incomplete" if reply.at_limit else "completed"
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": 1,
        "model": request.model,
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if reply.at_limit else None,
        "output": [item | {"status": status}],
        "usage": _openai_usage("input_tokens", "output_tokens"),
    }


def _responses_events(whole: dict) -> tuple[list, list]:
    item = whole["output"][0]
    empty = {name: type(item[name])() for name in ("content", "arguments", "input") if name in item}
    at = {"output_index": 0, "item_id": item["id"], "content_index": 0}
    opening = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events = [
        {"type": "response.created", "response": whole | opening},
        {"type": "response.output_item.added", "output_index": 0, "item": item | empty | {"status": "in_progress"}},
    ]
    if "content" in item:
        events.append({"type": "response.content_part.added", **at, "part": item["content"][0] | {"text": ""}})
        events.append({"type": "response.output_text.delta", **at, "delta": item["content"][0]["text"]})
    elif "arguments" in item:
        events.append({"type": "response.function_call_arguments.delta", **at, "delta": item["arguments"]})
    done = {"type": "response.output_item.done", "output_index": 0, "item": item}
    return events, [done, {"type": f"response.{whole['status']}", "response": whole}]


def _chat(request: Request, reply: Reply) -> dict:
    function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
    calls = [{"index": 0, "id": _id("call"), "type": "function", "function": function}]
    message = {"role": "assistant"} | ({"tool_calls": calls} if reply.tool else {"content": reply.text})
    return {
        "id": _id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": _ending(reply, "stop", "tool_calls", "length")}],
        "usage": _openai_usage("prompt_tokens", "completion_tokens"),
    }


def _chat_events(whole: dict) -> tuple[list, list]:
    choice, chunk = whole["choices"][0], whole | {"object": "chat.completion.chunk", "usage": None}
    return [chunk | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]}], [
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        chunk | {"choices": [], "usage": whole["usage"]},
    ]


def _gemini(request: Request, reply: Reply) -> dict:
    part = {"functionCall": {"name": reply.tool, "args": reply.arguments}} if reply.tool else {"text": reply.text}
    ending = _ending(reply, "STOP", "STOP", "MAX_TOKENS")
    return {
        "modelVersion": request.model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": ending}],
        "usageMetadata": {
            "promptTokenCount": SENT,
            "cachedContentTokenCount": COUNTS["cache_read"],
            "candidatesTokenCount": COUNTS["output"] - REASONING,
            "thoughtsTokenCount": REASONING,
            "totalTokenCount": SENT + COUNTS["output"],
        },
    }


def _gemini_events(whole: dict) -> tuple[list, list]:
    candidate = whole["candidates"][0]
    first = {"candidates": [{"index": 0, "content": candidate["content"]}]}
    return [first], [whole | {"candidates": [candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}]}]
