"""transformers' models, exported as they are: with labels, their first output is the loss."""

from functools import partial

import torch
import transformers
from transformers import AutoConfig

from case import BATCH, CLASSES, IGNORED, SEQ, VOCAB, Builder, Case, classes, is_real
from exporting import without_dropout

PAD = 1
# Each value under all the names that configurations have for it.
SMALL = {
    VOCAB: "vocab_size decoder_vocab_size",
    32: "hidden_size d_model dim word_embed_proj_dim",
    48: "intermediate_size ffn_dim d_ff hidden_dim encoder_ffn_dim decoder_ffn_dim n_inner",
    24: "moe_intermediate_size shared_expert_intermediate_size",
    1: "num_hidden_layers encoder_layers decoder_layers num_decoder_layers pad_token_id",
    4: "num_attention_heads encoder_attention_heads decoder_attention_heads num_experts"
    " num_local_experts n_routed_experts",
    2: "num_key_value_heads num_experts_per_tok bos_token_id eos_token_id decoder_start_token_id"
    " cls_token_id sep_token_id forced_eos_token_id",
    8: "head_dim d_kv",
    64: "max_position_embeddings max_seq_len",
    False: "use_cache",
}


def model_of(head: str, family: str, **settings):
    known = AutoConfig.for_model(family)
    aliases = [alias for alias, field in known.attribute_map.items() if field not in settings]
    fields = {*vars(known), *aliases}
    small = {key: value for value, keys in SMALL.items() for key in keys.split() if key in fields}
    kernels = {key: settings.pop(key) for key in list(settings) if key.endswith("implementation")}
    config = without_dropout(AutoConfig.for_model(family, **small | settings))
    return getattr(transformers, f"AutoModel{head}").from_config(config, **kernels)


def text(pads_left: bool = False) -> dict[str, torch.Tensor]:
    real = is_real().flip(1) if pads_left else is_real()
    ids = torch.randint(3, VOCAB, (BATCH, SEQ))
    return {"input_ids": ids.where(real, PAD), "attention_mask": real.long()}


def targets() -> torch.Tensor:
    return torch.randint(3, VOCAB, (BATCH, 7)).where(is_real(7, (4, 7, 6)), IGNORED)


def decoder(family: str, pads_left: bool = False, **settings) -> Case:
    batch = text(pads_left)
    batch["labels"] = batch["input_ids"].where(batch["attention_mask"] == 1, IGNORED)
    return Case(model_of("ForCausalLM", family, **settings), batch)


def masked(family: str, **settings) -> Case:
    labels = torch.randint(VOCAB, (BATCH, SEQ))
    labels = labels.where(is_real() & (torch.rand(BATCH, SEQ) < 0.5), IGNORED)
    return Case(model_of("ForMaskedLM", family, **settings), text() | {"labels": labels})


def sentences(family: str, **settings) -> Case:
    model = model_of("ForSequenceClassification", family, num_labels=CLASSES, **settings)
    return Case(model, text() | {"labels": classes()})


def words(family: str, **settings) -> Case:
    model = model_of("ForTokenClassification", family, num_labels=CLASSES, **settings)
    return Case(model, text() | {"labels": classes(BATCH, SEQ).where(is_real(), IGNORED)})


def answers(family: str, **settings) -> Case:
    spans = {"start_positions": torch.tensor([3, 0, 2]), "end_positions": torch.tensor([9, 40, 4])}
    return Case(model_of("ForQuestionAnswering", family, **settings), text() | spans)


def translation(family: str, **settings) -> Case:
    return Case(model_of("ForSeq2SeqLM", family, **settings), text() | {"labels": targets()})


def images(family: str, **settings) -> Case:
    model = model_of("ForImageClassification", family, num_labels=CLASSES, **settings)
    return Case(model, {"pixel_values": torch.randn(4, 3, 32, 32), "labels": classes(4)})


def segments(family: str, **settings) -> Case:
    model = model_of("ForSemanticSegmentation", family, num_labels=CLASSES, **settings)
    labels = torch.randint(CLASSES, (2, 32, 32)).where(torch.rand(2, 32, 32) < 0.9, 255)
    return Case(model, {"pixel_values": torch.randn(2, 3, 32, 32), "labels": labels})


def captions(family: str) -> Case:
    tower = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1}
    tower["num_attention_heads"] = 4
    tokens = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": 2, "pad_token_id": PAD}
    model = model_of("", family, text_config=tower | tokens, vision_config=tower | PATCHES)
    model.forward = partial(model.forward, return_loss=True)
    return Case(model, text() | {"pixel_values": torch.randn(BATCH, 3, 32, 32)})


def transcripts(family: str, **settings) -> Case:
    batch = {"input_features": torch.randn(BATCH, 10, 32), "labels": targets()}
    return Case(model_of("ForSpeechSeq2Seq", family, **settings), batch)


def sounds(family: str, shape: tuple[int, ...], is_padded: bool = False, **settings) -> Case:
    model = model_of("ForAudioClassification", family, num_labels=CLASSES, **settings)
    batch = {"input_values": torch.randn(BATCH, *shape), "labels": classes()}
    if is_padded:
        batch["attention_mask"] = is_real(shape[0], (shape[0], 150, 90)).long()
    return Case(model, batch)


EAGER = {"attn_implementation": "eager"}
BATCHED = {"experts_implementation": "batched_mm"}
WINDOWS = {
    "num_hidden_layers": 2,
    "sliding_window": 4,
    "layer_types": ["sliding_attention", "full_attention"],
}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 16,
    "kv_lora_rank": 12,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 8,
    "v_head_dim": 8,
    "first_k_dense_replace": 0,
    "n_group": 2,
    "topk_group": 1,
}
PATCHES = {"image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [16, 24], "depths": [1, 1]}
PYRAMID = STAGES | {"num_encoder_blocks": 2, "patch_sizes": [7, 3], "strides": [4, 2]}
WAVES = {
    "conv_dim": (16, 16),
    "conv_stride": (5, 2),
    "conv_kernel": (10, 3),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
    "classifier_proj_size": 16,
    "apply_spec_augment": False,
}
# The function that makes the case, transformers' name of the family, and further settings.
TABLE = [
    (decoder, "gpt2", {"num_hidden_layers": 2}),
    (decoder, "llama", {"num_hidden_layers": 2}),
    (decoder, "mistral", {"sliding_window": 4}),
    (decoder, "qwen2", {"pads_left": True, "tie_word_embeddings": True}),
    (decoder, "gemma2", WINDOWS | EAGER),
    (decoder, "qwen3", EAGER),
    (decoder, "gemma3_text", WINDOWS),
    (decoder, "gpt_neox", {"rotary_pct": 0.5}),
    (decoder, "phi", {}),
    (decoder, "opt", {"pads_left": True}),
    (decoder, "bloom", {}),
    (decoder, "falcon", {}),
    (decoder, "gptj", {"rotary_dim": 4}),
    (decoder, "phi3", {}),
    (decoder, "cohere", {}),
    (decoder, "mamba", {"state_size": 4}),
    (decoder, "olmo2", {}),
    (decoder, "mpt", {}),
    (decoder, "mixtral", {}),
    (decoder, "deepseek_v3", LATENT | BATCHED),
    (decoder, "qwen2_moe", BATCHED),
    (masked, "bert", {"num_hidden_layers": 2}),
    (sentences, "roberta", {}),
    (answers, "distilbert", {}),
    (masked, "albert", {"num_hidden_layers": 2, "embedding_size": 16}),
    (words, "deberta-v2", {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    (words, "electra", {"embedding_size": 16}),
    (masked, "modernbert", {"num_hidden_layers": 2, "local_attention": 4}),
    (answers, "mpnet", {}),
    (sentences, "roformer", {}),
    (translation, "t5", {"decoder_start_token_id": PAD}),
    (translation, "bart", {}),
    (translation, "marian", {}),
    (translation, "umt5", {}),
    (translation, "m2m_100", {}),
    (translation, "pegasus", {}),
    (images, "vit", PATCHES),
    (images, "resnet", STAGES | {"embedding_size": 8}),
    (images, "convnext", STAGES | {"num_stages": 2}),
    (
        images,
        "swin",
        {
            "image_size": 32,
            "embed_dim": 16,
            "depths": [2, 1],
            "num_heads": [2, 4],
            "window_size": 4,
        },
    ),
    (images, "dinov2", PATCHES | {"image_size": 48}),
    (images, "beit", PATCHES | {"use_relative_position_bias": True}),
    (
        segments,
        "segformer",
        PYRAMID | {"num_attention_heads": [1, 2], "sr_ratios": [2, 1], "decoder_hidden_size": 16},
    ),
    (captions, "clip", {}),
    (images, "poolformer", PYRAMID | {"padding": [2, 1]}),
    (transcripts, "whisper", {"num_mel_bins": 10, "max_source_positions": 16}),
    (sounds, "wav2vec2", WAVES | {"shape": (200,), "is_padded": True}),
    (
        sounds,
        "audio-spectrogram-transformer",
        {"shape": (36, 26), "max_length": 36, "num_mel_bins": 26},
    ),
]
MODELS: dict[str, Builder] = {
    family: partial(make, family, **settings) for make, family, settings in TABLE
}
