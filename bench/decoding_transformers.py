"""Times transformers' prefill and its greedy decoding with a KV cache, for decoding.py.

Usage: decoding_transformers.py FOLDER f32|bf16 THREADS PROMPT TOKENS
"""

import json
import sys
import time
from collections.abc import Callable

import torch
from transformers import AutoModelForCausalLM


def main() -> None:
    folder, precision = sys.argv[1:3]
    threads, prompt, tokens = map(int, sys.argv[3:])
    torch.set_num_threads(threads)
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()

    def prefill(count: int) -> None:
        model(torch.arange(count)[None], logits_to_keep=1)

    # `generate` does more for each token than this loop.
    def decode(count: int) -> None:
        token, cache = torch.ones(1, 1, dtype=torch.long), None
        for _ in range(count):
            output = model(token, past_key_values=cache, use_cache=True)
            token, cache = output.logits.argmax(-1), output.past_key_values

    def speed(work: Callable[[int], None], count: int) -> float:
        start = time.perf_counter()
        work(count)
        return count / (time.perf_counter() - start)

    with torch.inference_mode():
        prefill(prompt)
        decode(4)
        print(json.dumps({"prefill": speed(prefill, prompt), "decode": speed(decode, tokens)}))


if __name__ == "__main__":
    main()
