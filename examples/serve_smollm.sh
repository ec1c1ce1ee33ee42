#!/usr/bin/env bash
# Serve SmolLM2-135M-Instruct on this machine with llama.cpp. The first call installs both into FOLDER, by micromamba.
# Usage: serve_smollm.sh FOLDER [OPTIONS OF llama-server]
set -euo pipefail
folder=${1:?name a folder for the server and the model}
shift

if [ ! -e "$folder/server/bin/llama-server" ]; then
    micromamba create --yes --quiet --prefix "$folder/server" --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
fi
if [ ! -e "$folder/smollm.gguf" ]; then
    python3 -m venv "$folder/converter"
    "$folder/converter/bin/pip" install --quiet gguf huggingface_hub ml_dtypes safetensors
    "$folder/converter/bin/python" "$(dirname "$0")/smollm_gguf.py" "$folder/unfinished.gguf"
    mv "$folder/unfinished.gguf" "$folder/smollm.gguf"
fi
# conda-forge's build is quick only on 32-bit numbers, which it hands to MKL.
exec "$folder/server/bin/llama-server" --model "$folder/smollm.gguf" --host 127.0.0.1 --port 8080 \
    --parallel 4 --ctx-size 12288 --cache-type-k f32 --cache-type-v f32 --flash-attn off --cache-ram 0 --threads 1 "$@"
