"""Download SmolLM2-135M-Instruct from its makers, and write it in llama.cpp's format. Usage: smollm_gguf.py FILE"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy the weights' type, bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL, ARCHITECTURE = "HuggingFaceTB/SmolLM2-135M-Instruct", gguf.MODEL_ARCH.LLAMA

for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
    folder = Path(hf_hub_download(MODEL, name)).parent
config, tokenizer = (json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json"))

out = gguf.GGUFWriter(sys.argv[1], gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(config["num_attention_heads"])
out.add_head_count_kv(config["num_key_value_heads"])
out.add_rope_freq_base(config["rope_theta"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])

tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)

renamed = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
for name, weights in load_file(folder / "model.safetensors").items():
    if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, not the halves of a head
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    out.add_tensor(renamed.get_name(name, try_suffixes=[".weight"]), weights.astype(np.float32))

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
