"""Trains transformers' Mixtral. A form is one of torch_peer.py's, then its experts_implementation.

The load-balancing loss is left out, as it is by default.
"""

import torch
from transformers import AutoModelForCausalLM, MixtralConfig

from peer_job import PeerJob
from torch_gpt import adamw, clip_and_update
from workloads import INIT_STD, LEARNING_RATE, MixtralShape


def config_of(shape: MixtralShape) -> MixtralConfig:
    return MixtralConfig(
        vocab_size=shape.vocab,
        hidden_size=shape.width,
        intermediate_size=shape.hidden,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        num_local_experts=shape.experts,
        num_experts_per_tok=shape.top_k,
        rope_theta=shape.rope_base,
        tie_word_embeddings=shape.tied_head,
        initializer_range=INIT_STD,
        use_cache=False,
    )


def main() -> None:
    job = PeerJob.from_command_line()
    shape = job.shape
    if not isinstance(shape, MixtralShape):
        raise TypeError(f"{shape} is no Mixtral")
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        config_of(shape), attn_implementation="sdpa", experts_implementation=job.form.split("-")[1]
    ).train()
    ids, labels = torch.randint(shape.vocab, (2, job.steps, shape.batch, shape.seq))
    optimizer = adamw(model, LEARNING_RATE)
    if job.is_compiled:
        # Equal layers share one compilation. The loop over experts breaks the graph.
        for layer in model.model.layers:
            layer.compile()

    def step(index: int) -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=job.is_bf16):
            loss = model(ids[index], labels=labels[index]).loss
        loss.backward()
        clip_and_update(model, optimizer)
        return float(loss.item())

    job.run(step, sum(parameter.numel() for parameter in model.parameters()))


if __name__ == "__main__":
    main()
