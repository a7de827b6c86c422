"""Make a model for whisper.cpp from OpenAI's weights: whisper_model.py EMPTY_MODEL SAFETENSORS OUTPUT

The source of whisper.cpp has models for its tests, with the sizes, mel filters and vocabulary but no tensors.
This appends the tensors. The project's own converter would need PyTorch.
"""

import json
import struct
import sys
from pathlib import Path

# From the names of Hugging Face Transformers to those of whisper.cpp, applied in this order.
RENAMES = [
    ("model.", ""),
    (".layers.", ".blocks."),
    ("encoder_attn", "cross_attn"),
    ("self_attn", "attn"),
    ("final_layer_norm", "mlp_ln"),
    ("attn_layer_norm", "attn_ln"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
]


def to_half(floats: bytes) -> bytes:
    values = memoryview(floats).cast("f")
    pieces = (values[start : start + 65536] for start in range(0, len(values), 65536))
    return b"".join(struct.pack(f"<{len(piece)}e", *piece) for piece in pieces)


def main(empty_model: Path, safetensors: Path, output: Path) -> None:
    with safetensors.open("rb") as weights, output.open("wb") as model:
        model.write(empty_model.read_bytes())
        (header_size,) = struct.unpack("<Q", weights.read(8))
        tensors = json.loads(weights.read(header_size))
        tensors.pop("__metadata__", None)
        for name, tensor in tensors.items():
            for old, new in RENAMES:
                name = name.replace(old, new)
            start, end = tensor["data_offsets"]
            weights.seek(8 + header_size + start)
            data = weights.read(end - start)
            # whisper.cpp wants the matrices as 16-bit floats, and a convolution's bias as a column.
            is_half = len(tensor["shape"]) > 1 and "positional" not in name
            shape = tensor["shape"] + ([1] if ".conv" in name and name.endswith(".bias") else [])
            model.write(struct.pack(f"<{3 + len(shape)}i", len(shape), len(name), is_half, *reversed(shape)))
            model.write(name.encode() + (to_half(data) if is_half else data))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
