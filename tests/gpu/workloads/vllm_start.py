"""vLLM starts a tiny Llama with dummy weights, compiles it, and takes a request."""

import json
import os
import tempfile
import time
from pathlib import Path

from card import COMPUTES

MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 1024,
    "max_position_embeddings": 256,
    "torch_dtype": "bfloat16",
}


def run():
    os.environ |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    # Or it builds FlashInfer's sampler with nvcc, which takes minutes and has to be listed.
    os.environ.setdefault("VLLM_USE_FLASHINFER_SAMPLER", "0")
    from vllm import LLM, SamplingParams

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(MODEL))
        server = LLM(
            folder,
            load_format="dummy",
            skip_tokenizer_init=True,
            max_model_len=128,
            max_num_seqs=2,
            max_num_batched_tokens=128,
            kv_cache_memory_bytes=64 << 20,
            gpu_memory_utilization=0.1,
            compilation_config={"cudagraph_capture_sizes": [1, 2]},
        )
    prompt = {"prompt_token_ids": [1, 2, 3, 4]}
    sampling = SamplingParams(max_tokens=4, temperature=0, detokenize=False, ignore_eos=True)
    if COMPUTES:
        assert len(server.generate(prompt, sampling)[0].outputs[0].token_ids) == 4
    else:
        # No token is ever sampled, so the request would not end.
        server.llm_engine.add_request("0", prompt, sampling)
        time.sleep(8)
        server.llm_engine.abort_request(["0"])
