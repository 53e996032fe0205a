"""Trains transformers' Mixtral. A form is one of torch_peer.py's, then its experts_implementation.

The load-balancing loss is left out, as it is by default.
"""

import torch
from transformers import AutoModelForCausalLM, MixtralConfig

from torch_peer import start_job, train
from workloads import INIT_STD, MixtralShape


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
    job = start_job()
    shape = job.shape
    if not isinstance(shape, MixtralShape):
        raise TypeError(f"{shape} is no Mixtral")
    model = AutoModelForCausalLM.from_config(
        config_of(shape), attn_implementation="sdpa", experts_implementation=job.form.split("-")[1]
    ).train()
    ids, labels = torch.randint(shape.vocab, (2, job.steps, shape.batch, shape.seq))
    if job.is_compiled:
        # Equal layers share one compilation. The loop over experts breaks the graph.
        for layer in model.model.layers:
            layer.compile()
    train(job, model, lambda index: model(ids[index], labels=labels[index]).loss)


if __name__ == "__main__":
    main()
