import json

import gguf
import numpy as np
import pytest

from lessonloop.core.errors import SetupError
from lessonloop.models.conversion import convert
from lessonloop.models.weights import choose_gguf

CONFIG = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "vocab_size": 4,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel"},
    "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
    "model": {"type": "BPE", "vocab": {"a": 1, "b": 2, "ab": 3}, "merges": [["a", "b"]]},
}


def checkpoint(folder, **changes):
    """Every weight in row i is i."""
    header, data = {}, b""
    for name, rows in {"model.embed_tokens.weight": 4, "model.layers.0.self_attn.k_proj.weight": 8}.items():
        weights = np.repeat(np.arange(rows, dtype=np.float16), 32).tobytes()
        header[name] = {"dtype": "F16", "shape": [rows, 32], "data_offsets": [len(data), len(data + weights)]}
        data += weights
    head = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    for name, content in {"config": CONFIG | changes, "tokenizer": TOKENIZER, "tokenizer_config": {}}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def test_rotary_halves_are_interleaved_and_embeddings_keep_eight_bits(tmp_path):
    convert(checkpoint(tmp_path), tmp_path / "out.gguf", print)
    embeddings, keys = gguf.GGUFReader(tmp_path / "out.gguf").tensors
    assert (embeddings.tensor_type.name, keys.tensor_type.name) == ("Q8_0", "Q4_0")
    assert gguf.dequantize(keys.data, keys.tensor_type)[:, 0].tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


def test_another_architecture_is_refused(tmp_path):
    with pytest.raises(SetupError, match="Name a GGUF file"):
        convert(checkpoint(tmp_path, model_type="gemma"), tmp_path / "out.gguf", print)


def test_a_truncated_checkpoint_leaves_no_file(tmp_path):
    weights = checkpoint(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-10])
    with pytest.raises(SetupError, match="damaged"):
        convert(tmp_path, tmp_path / "out.gguf", print)
    assert not list(tmp_path.glob("out.*"))


def test_a_whole_four_bit_file_is_chosen_from_a_repository():
    files = ["a-f16.gguf", "mmproj-q4_0.gguf", "a-q4_0-00001-of-00002.gguf", "a-Q4_K_M.gguf"]
    assert choose_gguf(files) == "a-Q4_K_M.gguf"
