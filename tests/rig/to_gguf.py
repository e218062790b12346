"""Convert SmolLM2 from the model hub's files to the one GGUF file that llama.cpp loads.

GGUF holds bfloat16 as safetensors does, so the weights are only renamed and reordered, and no package is needed.
"""

import json
import struct
from pathlib import Path

VERSION = 3
ALIGNMENT = 32
UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = 4, 5, 6, 7, 8, 9  # The types of settings.
F32, BF16 = 0, 30  # The types of tensors.
NORMAL_TOKEN, CONTROL_TOKEN = 1, 3

TENSOR_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "input_layernorm": "attn_norm",
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_down",
}


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    settings = _model_settings(config, head_size) | _tokenizer_settings(config, folder)

    with (folder / "model.safetensors").open("rb") as source, target.open("wb") as out:
        tensors = json.loads(source.read(int.from_bytes(source.read(8), "little")))
        del tensors["__metadata__"]
        data_start = source.tell()

        out.write(b"GGUF" + struct.pack("<IQQ", VERSION, len(tensors), len(settings)))
        out.writelines(_string(key) + value for key, value in settings.items())
        out.write(_index(tensors))
        for name, tensor in tensors.items():
            start, end = tensor["data_offsets"]
            source.seek(data_start + start)
            data = source.read(end - start)
            if len(tensor["shape"]) == 1:
                data = _widen(data)
            elif name.endswith(("q_proj.weight", "k_proj.weight")):
                data = _interleave(data, tensor["shape"][0], head_size)
            out.write(bytes(-out.tell() % ALIGNMENT))
            out.write(data)


def _model_settings(config: dict, head_size: int) -> dict[str, bytes]:
    return {
        "general.architecture": _text("llama"),
        "llama.context_length": _count(config["max_position_embeddings"]),
        "llama.block_count": _count(config["num_hidden_layers"]),
        "llama.embedding_length": _count(config["hidden_size"]),
        "llama.feed_forward_length": _count(config["intermediate_size"]),
        "llama.attention.head_count": _count(config["num_attention_heads"]),
        "llama.attention.head_count_kv": _count(config["num_key_value_heads"]),
        "llama.attention.layer_norm_rms_epsilon": struct.pack("<If", FLOAT32, config["rms_norm_eps"]),
        "llama.rope.freq_base": struct.pack("<If", FLOAT32, config["rope_theta"]),
        "llama.rope.dimension_count": _count(head_size),
    }


def _tokenizer_settings(config: dict, folder: Path) -> dict[str, bytes]:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    template = json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"]
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    types = [NORMAL_TOKEN] * len(by_id)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = CONTROL_TOKEN
    return {
        "tokenizer.chat_template": _text(template),
        "tokenizer.ggml.model": _text("gpt2"),
        "tokenizer.ggml.pre": _text("smollm"),
        "tokenizer.ggml.tokens": _texts([by_id[number] for number in range(len(by_id))]),
        "tokenizer.ggml.token_type": struct.pack(f"<IIQ{len(types)}i", ARRAY, INT32, len(types), *types),
        "tokenizer.ggml.merges": _texts(tokenizer["model"]["merges"]),
        "tokenizer.ggml.bos_token_id": _count(config["bos_token_id"]),
        "tokenizer.ggml.eos_token_id": _count(config["eos_token_id"]),
        "tokenizer.ggml.add_bos_token": struct.pack("<I?", BOOL, False),
    }


def _index(tensors: dict[str, dict]) -> bytes:
    """Return the table that gives each tensor's name, shape (innermost dimension first), type and place."""
    table = b""
    offset = 0
    for name, tensor in tensors.items():
        shape = tensor["shape"][::-1]
        start, end = tensor["data_offsets"]
        number_type, size = BF16, end - start
        if len(shape) == 1:  # llama.cpp wants the norms' weights as float32.
            number_type, size = F32, 2 * size
        table += _string(_rename(name)) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, number_type, offset)
        offset += size + -size % ALIGNMENT
    return table


def _rename(name: str) -> str:
    """Turn `model.layers.3.mlp.up_proj.weight` into `blk.3.ffn_up.weight`."""
    words = name.split(".")
    block = f"blk.{words[2]}." if words[1] == "layers" else ""
    return f"{block}{TENSOR_NAMES[words[-2]]}.weight"


def _widen(data: bytes) -> bytes:
    """Return bfloat16 numbers as float32, of which they are the upper half."""
    return b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))


def _interleave(data: bytes, row_count: int, head_size: int) -> bytes:
    """Reorder rows for llama.cpp's rotary embedding, which pairs neighbours where the hub's pairs a head's halves."""
    width = len(data) // row_count
    half = head_size // 2
    order = [
        head + pair + side for head in range(0, row_count, head_size) for pair in range(half) for side in (0, half)
    ]
    return b"".join(data[row * width : (row + 1) * width] for row in order)


def _string(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("<Q", len(encoded)) + encoded


def _count(number: int) -> bytes:
    return struct.pack("<II", UINT32, number)


def _text(text: str) -> bytes:
    return struct.pack("<I", STRING) + _string(text)


def _texts(texts: list[str]) -> bytes:
    return struct.pack("<IIQ", ARRAY, STRING, len(texts)) + b"".join(map(_string, texts))
