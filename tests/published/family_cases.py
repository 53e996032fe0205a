"""Small models of each family, in the spelling of published config.json files."""

from typing import Any

Fields = dict[str, Any]

SIZES: Fields = {
    "vocab_size": 251,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
SLIDING, FULL = "sliding_attention", "full_attention"
YARN: Fields = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
BALANCED: Fields = {"output_router_logits": True, "router_aux_loss_coef": 0.5}
# Not a field of config.json: saves the experts of a layer in two tensors.
STACKED = "stacked experts"


def long_rope(kind: str, pairs: int, original: int, **more: float) -> Fields:
    short, long = ([1 + step * pair for pair in range(pairs)] for step in (0.25, 1.5))
    scaling = {"type": kind, "short_factor": short, "long_factor": long, **more}
    return {"rope_scaling": scaling, "original_max_position_embeddings": original}


QWEN_WINDOWS: dict[str, Fields] = {
    "window": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "idle window": {"use_sliding_window": False, "sliding_window": 5, "max_window_layers": 0},
    "layer types": {
        "use_sliding_window": True,
        "sliding_window": 5,
        "layer_types": [SLIDING, FULL, SLIDING],
    },
}
GEMMA: Fields = {"head_dim": 32, "query_pre_attn_scalar": 24, "sliding_window": 5}
GEMMA_OPTIONS: dict[str, Fields] = {
    "layer types": {"layer_types": [FULL, SLIDING, SLIDING]},
    "biases": {"attention_bias": True},
    "own head": {"tie_word_embeddings": False},
    "exact gelu": {"hidden_activation": "gelu", "hidden_act": "silu"},
}
GEMMA3: Fields = GEMMA | {"sliding_window_pattern": 2, "rope_local_base_freq": 50.0}
VISION: Fields = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 8,
    "patch_size": 4,
}

# By model type: the fields of its plain case, and each option's changes to those.
FAMILIES: dict[str, tuple[Fields, dict[str, Fields]]] = {
    "llama": (
        {},
        {
            "dynamic": {
                "rope_scaling": {"type": "dynamic", "factor": 4.0},
                "max_position_embeddings": 16,
            },
            "yarn gain": {"rope_scaling": YARN | {"attention_factor": 1.5}},
            "yarn mscale": {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
            "yarn untruncated": {"rope_scaling": YARN | {"truncate": False, "beta_fast": 4.0}},
            "relu": {"hidden_act": "relu"},
        },
    ),
    "qwen2": ({}, QWEN_WINDOWS),
    "qwen3": (
        {"head_dim": 32, "rope_theta": 1e6},
        QWEN_WINDOWS
        | {
            "biases": {"attention_bias": True},
            "tied": {"tie_word_embeddings": True},
            "yarn": {"rope_scaling": YARN},
            "heads of 128": {"head_dim": 128},
        },
    ),
    "mistral": (
        {"sliding_window": 5},
        {
            "no window": {"sliding_window": None, "head_dim": 32},
            "layer types": {"layer_types": [FULL, SLIDING, FULL], "head_dim": 16},
        },
    ),
    "gemma2": (
        GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
        GEMMA_OPTIONS
        | {
            "no caps": {"attn_logit_softcapping": None, "final_logit_softcapping": None},
            "heads of 256": {"head_dim": 256, "query_pre_attn_scalar": 256},
        },
    ),
    "gemma3_text": (
        GEMMA3,
        GEMMA_OPTIONS
        | {
            "linear": {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_theta": 500.0},
            "default pattern": {"sliding_window_pattern": 6},
            "caps": {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
            "rope of each layer type": {
                "rope_parameters": {
                    FULL: YARN | {"rope_theta": 300.0},
                    SLIDING: {"rope_type": "linear", "factor": 2.0, "rope_theta": 30.0},
                }
            },
        },
    ),
    "gemma3": (
        {"text_config": SIZES | GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 1},
        {},
    ),
    "phi3": (
        {"auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}},
        {
            "window": {"sliding_window": 5, "num_key_value_heads": 4},
            "dropouts": {"resid_pdrop": 0.1, "embd_pdrop": 0.1, "attention_dropout": 0.1},
            "partial": {"partial_rotary_factor": 0.75, "tie_word_embeddings": True},
            "short factors": long_rope("longrope", 8, 64),
            "long factors": long_rope("longrope", 8, 8),
            "partial longrope": long_rope("longrope", 6, 8) | {"partial_rotary_factor": 0.75},
            "longrope's gain": long_rope("yarn", 8, 64, attention_factor=1.3),
            "heads of 96": {"hidden_size": 192, "num_attention_heads": 2},
        },
    ),
    "mixtral": (
        {"num_local_experts": 4},
        {
            "stacked": {STACKED: True},
            "window": {"sliding_window": 5},
            "balanced": BALANCED,
            "one expert a token": BALANCED | {"num_experts_per_tok": 1},
        },
    ),
    "qwen3_moe": (
        {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 24, "head_dim": 32},
        {
            "stacked": {STACKED: True},
            "normalised": {"norm_topk_prob": True},
            "dense layers": BALANCED | {"mlp_only_layers": [1]},
            "sparse step": BALANCED | {"decoder_sparse_step": 2},
            "window": QWEN_WINDOWS["window"],
        },
    ),
}
