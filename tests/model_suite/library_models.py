"""Models of timm, torchvision, diffusers and torchaudio, each with a usual loss."""

import diffusers
import timm
import torch
import torchaudio.models
import torchvision.models
from torch.nn import functional
from torchvision.models.video import resnet as video

from case import BATCH, CLASSES, Builder, Case, classes, classifier, is_real, with_loss


def from_timm(name: str, side: int = 32, **settings) -> Builder:
    def build() -> Case:
        model = timm.create_model(name, num_classes=CLASSES, **settings)
        return classifier(model, 3, side, side, smoothing=0.1)

    return build


def mixer() -> Case:
    model = timm.models.MlpMixer(CLASSES, 32, patch_size=8, num_blocks=1, embed_dim=32)
    return classifier(model, 3, 32, 32)


def densenet() -> Case:
    model = torchvision.models.DenseNet(4, (2, 2), 8, num_classes=CLASSES)
    return classifier(model, 3, 32, 32)


def squeezenet() -> Case:
    return classifier(torchvision.models.squeezenet1_1(num_classes=CLASSES), 3, 48, 48)


def shufflenet() -> Case:
    model = torchvision.models.ShuffleNetV2([2, 1, 1], [8, 16, 24, 32, 48], CLASSES)
    return classifier(model, 3, 64, 64)


def mobilenet() -> Case:
    blocks = [[1, 8, 1, 1], [4, 16, 2, 2]]
    return classifier(torchvision.models.MobileNetV2(CLASSES, 0.5, blocks), 3, 32, 32)


def vision_transformer() -> Case:
    model = torchvision.models.VisionTransformer(32, 8, 1, 4, 32, 48, num_classes=CLASSES)
    return classifier(model, 3, 32, 32)


def video_resnet() -> Case:
    model = video.VideoResNet(video.BasicBlock, [video.Conv2Plus1D] * 4, [1] * 4, video.BasicStem)
    model.layer3 = model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(128, CLASSES)
    return classifier(model, 3, 4, 12, 12)


def denoiser(model, shape: tuple[int, ...], **conditions) -> Case:
    def loss(model, noisy, timestep, noise, **conditions):
        return functional.mse_loss(model(noisy, timestep=timestep, **conditions).sample, noise)

    noisy, noise = torch.randn(2, BATCH, *shape)
    timestep = torch.tensor([3, 250, 870])
    return with_loss(
        model, loss, noisy=noisy.clone(), timestep=timestep, noise=noise.clone(), **conditions
    )


LEVELS = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}
CODEC = LEVELS | {
    "down_block_types": ("DownEncoderBlock2D",) * 2,
    "up_block_types": ("UpDecoderBlock2D",) * 2,
}


def unet() -> Case:
    blocks = {"down_block_types": ("DownBlock2D",) * 2, "up_block_types": ("UpBlock2D",) * 2}
    return denoiser(diffusers.UNet2DModel(**LEVELS, **blocks), (3, 8, 8))


def conditional_unet() -> Case:
    model = diffusers.UNet2DConditionModel(
        **LEVELS,
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
        cross_attention_dim=12,
        attention_head_dim=2,
    )
    states = torch.randn(BATCH, 12, 12)
    return denoiser(
        model, (4, 8, 8), encoder_hidden_states=states, encoder_attention_mask=is_real().long()
    )


def dit() -> Case:
    model = diffusers.DiTTransformer2DModel(
        2, 16, num_layers=1, sample_size=8, num_embeds_ada_norm=CLASSES
    )
    model.transformer_blocks[0].norm1.emb.class_embedder.dropout_prob = 0.0
    return denoiser(model, (4, 8, 8), class_labels=torch.randint(CLASSES, (BATCH,)))


def variational_autoencoder() -> Case:
    def loss(model, images, noise):
        posterior = model.encode(images).latent_dist
        decoded = model.decode(posterior.mean + posterior.std * noise).sample
        return functional.l1_loss(decoded, images) + 1e-2 * posterior.kl().mean()

    images, noise = torch.randn(BATCH, 3, 8, 8), torch.randn(BATCH, 4, 4, 4)
    return with_loss(diffusers.AutoencoderKL(**CODEC), loss, images=images, noise=noise)


def flux() -> Case:
    def loss(model, velocity, **inputs):
        return functional.mse_loss(model(**inputs).sample, velocity)

    model = diffusers.FluxTransformer2DModel(
        in_channels=4,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=12,
        pooled_projection_dim=8,
        axes_dims_rope=(4, 6, 6),
    )
    return with_loss(
        model,
        loss,
        velocity=torch.randn(BATCH, 9, 4),
        hidden_states=torch.randn(BATCH, 9, 4),
        encoder_hidden_states=torch.randn(BATCH, 5, 12),
        pooled_projections=torch.randn(BATCH, 8),
        timestep=torch.rand(BATCH),
        img_ids=torch.randint(3, (9, 3)).float(),
        txt_ids=torch.zeros(5, 3),
    )


def quantized_autoencoder() -> Case:
    def loss(model, images):
        decoded = model(images)
        return functional.mse_loss(decoded.sample, images) + decoded.commit_loss

    model = diffusers.VQModel(**CODEC, num_vq_embeddings=4, mid_block_add_attention=False)
    return with_loss(model, loss, images=torch.randn(BATCH, 3, 8, 8))


def conformer() -> Case:
    def loss(model, frames, padding, labels):
        # The model's own `forward` takes the mask's width from the lengths, which cannot export.
        x = frames.transpose(0, 1)
        for layer in model.conformer_layers:
            x = layer(x, padding)
        return functional.cross_entropy(x.permute(1, 2, 0), labels)

    model = torchaudio.models.Conformer(16, 2, 24, 1, 5)
    frames = torch.randn(BATCH, 12, 16)
    return with_loss(model, loss, frames=frames, padding=~is_real(), labels=classes(BATCH, 12))


def conv_tasnet() -> Case:
    def loss(model, mixture, sources):
        noise = (model(mixture) - sources).pow(2).sum(-1)
        return -torch.log10(sources.pow(2).sum(-1) / noise).mean()

    model = torchaudio.models.ConvTasNet(2, 8, 16, 3, 8, 16, 2, 1)
    mixture, sources = torch.randn(BATCH, 1, 102), torch.randn(BATCH, 2, 102)
    return with_loss(model, loss, mixture=mixture, sources=sources)


def deep_speech() -> Case:
    def loss(model, frames, labels):
        return functional.nll_loss(model(frames).transpose(1, 2), labels)

    model = torchaudio.models.DeepSpeech(10, 16, CLASSES)
    return with_loss(model, loss, frames=torch.randn(BATCH, 1, 6, 10), labels=classes(BATCH, 6))


def hubert() -> Case:
    def loss(model, waves, labels):
        model.encoder.transformer.training = False  # or it would branch on a random number
        return functional.cross_entropy(model(waves)[0].mean(1), labels)

    convolutions = [(16, 10, 5), (16, 3, 2)]
    model = torchaudio.models.wav2vec2_model(
        "layer_norm", convolutions, True, 32, 0, 8, 2, 1, 4, 0, 48, 0, 0, True, 0, CLASSES
    )
    return with_loss(model, loss, waves=torch.randn(BATCH, 200), labels=classes())


def emformer() -> Case:
    def loss(model, frames, target):
        return functional.smooth_l1_loss(model(frames, torch.full((1,), 8))[0], target)

    model = torchaudio.models.Emformer(16, 2, 24, 1, 4, right_context_length=1)
    return with_loss(model, loss, frames=torch.randn(1, 9, 16), target=torch.randn(1, 8, 16))


def wave_rnn() -> Case:
    def loss(model, waves, spectra, labels):
        return functional.cross_entropy(model(waves, spectra)[:, 0].transpose(1, 2), labels)

    model = torchaudio.models.WaveRNN([2], CLASSES, 2, 1, 16, 16, 3, 6, 8, 8)
    waves, spectra = torch.randn(BATCH, 1, 6), torch.randn(BATCH, 1, 6, 5)
    return with_loss(model, loss, waves=waves, spectra=spectra, labels=classes(BATCH, 6))


MODELS: dict[str, Builder] = {
    "timm-resnet": from_timm("test_resnet", 64),
    "timm-efficientnet": from_timm("test_efficientnet", 64),
    "timm-regnet": from_timm("test_byobnet", 64),
    "timm-nfnet": from_timm("test_nfnet", 64),
    "timm-mixer": mixer,
    "timm-mambaout": from_timm("test_mambaout", 64),
    "timm-eva": from_timm("eva02_tiny_patch14_224", 28, img_size=28, depth=1, embed_dim=48),
    "timm-xcit": from_timm(
        "xcit_nano_12_p8_224", img_size=32, depth=1, embed_dim=32, cls_attn_layers=1
    ),
    "timm-cait": from_timm(
        "cait_xxs24_224", img_size=32, depth=1, embed_dim=32, depth_token_only=1
    ),
    "torchvision-densenet": densenet,
    "torchvision-shufflenet": shufflenet,
    "torchvision-squeezenet": squeezenet,
    "torchvision-video": video_resnet,
    "torchvision-vit": vision_transformer,
    "torchvision-mobilenet": mobilenet,
    "diffusers-conditional-unet": conditional_unet,
    "diffusers-vae": variational_autoencoder,
    "diffusers-unet": unet,
    "diffusers-flux": flux,
    "diffusers-vq": quantized_autoencoder,
    "diffusers-dit": dit,
    "torchaudio-conformer": conformer,
    "torchaudio-tasnet": conv_tasnet,
    "torchaudio-deepspeech": deep_speech,
    "torchaudio-wavernn": wave_rnn,
    "torchaudio-emformer": emformer,
    "torchaudio-hubert": hubert,
}
