"""Models made of `torch.nn`'s layers, as people write them."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations

from case import BATCH, CLASSES, IGNORED, SEQ, VOCAB, Builder, Case, classes, is_real, with_loss


def tokens() -> dict[str, torch.Tensor]:
    ids, labels = (torch.randint(1, VOCAB, (BATCH, SEQ)) for _ in range(2))
    return {"ids": ids * is_real(), "labels": labels.where(is_real(), IGNORED)}


def transformer() -> Case:
    def loss(model, ids, labels):
        x, padding = model.embedding(ids), ids == 0
        future = nn.Transformer.generate_square_subsequent_mask(SEQ)
        y = model.body(
            x,
            x.flip(1),
            tgt_mask=future,
            tgt_is_causal=True,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        return functional.cross_entropy(model.head(y).flatten(0, 1), labels.flatten())

    layers = {
        "embedding": nn.Embedding(VOCAB, 32, padding_idx=0),
        "body": nn.Transformer(32, 4, 1, 1, 48, dropout=0.0, batch_first=True),
        "head": nn.Linear(32, VOCAB),
    }
    return with_loss(nn.ModuleDict(layers), loss, **tokens())


def lstm() -> Case:
    def loss(model, ids, labels):
        y, _ = model.lstm(model.embedding(ids[:, :6].T))
        return functional.cross_entropy(model.head(y).permute(1, 2, 0), labels[:, :6])

    layers = {"embedding": nn.Embedding(VOCAB, 16), "lstm": nn.LSTM(16, 16, 2)}
    model = nn.ModuleDict(layers | {"head": nn.Linear(16, VOCAB)})
    model.head.weight = model.embedding.weight
    return with_loss(model, loss, **tokens())


def gru() -> Case:
    def loss(model, series, target):
        _, last = model.gru(series)
        return functional.huber_loss(model.head(torch.cat(last.unbind(), 1)), target)

    layers = {"gru": nn.GRU(6, 12, batch_first=True, bidirectional=True), "head": nn.Linear(24, 2)}
    series, target = torch.randn(BATCH, 5, 6), torch.randn(BATCH, 2)
    return with_loss(nn.ModuleDict(layers), loss, series=series, target=target)


def unet() -> Case:
    def loss(model, images, masks):
        skip = model.down(images)
        logits = model.head(torch.cat([skip, model.middle(skip)], 1))
        overlap = (logits.sigmoid() * masks).sum() / (logits.sigmoid() + masks).sum()
        return functional.binary_cross_entropy_with_logits(logits, masks) + 1 - 2 * overlap

    down = nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.InstanceNorm2d(8), nn.PReLU(8)
    middle = nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding="same"), nn.BatchNorm2d(16), nn.ReLU(True)
    layers = {
        "down": nn.Sequential(*down),
        "middle": nn.Sequential(*middle, nn.ConvTranspose2d(16, 8, 2, 2)),
        "head": nn.Conv2d(16, 1, 1),
    }
    images, masks = torch.randn(BATCH, 3, 12, 12), torch.rand(BATCH, 1, 12, 12).round()
    return with_loss(nn.ModuleDict(layers), loss, images=images, masks=masks)


def discriminator() -> Case:
    def loss(model, real, fake):
        return functional.softplus(model(fake) - model(real)).mean()

    first, last = map(parametrizations.spectral_norm, (nn.Conv2d(3, 8, 4, 2, 1), nn.Linear(32, 1)))
    model = nn.Sequential(first, nn.LeakyReLU(0.2), nn.AvgPool2d(2), nn.Flatten(), last)
    return with_loss(model, loss, real=torch.randn(4, 3, 8, 8), fake=torch.randn(4, 3, 8, 8))


def recommender() -> Case:
    def loss(model, dense, sparse, clicks):
        bags = [table(sparse[:, index]) for index, table in enumerate(model.tables)]
        features = torch.stack([model.bottom(dense), *bags], 1)
        pairs = (features @ features.mT).triu(1).flatten(1)
        logits = model.top(torch.cat([features[:, 0], pairs], 1)).squeeze(1)
        return functional.binary_cross_entropy_with_logits(logits, clicks)

    layers = {
        "bottom": nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU()),
        "tables": nn.ModuleList(nn.EmbeddingBag(20, 8) for _ in range(2)),
        "top": nn.Linear(17, 1),
    }
    batch = {"dense": torch.randn(8, 6), "sparse": torch.randint(20, (8, 2, 3))}
    return with_loss(nn.ModuleDict(layers), loss, **batch, clicks=torch.rand(8).round())


def distillation() -> Case:
    def loss(model, features, labels):
        with torch.no_grad():
            soft = (model.teacher(features) / 2).float().softmax(-1)
            model.centre.lerp_(soft.mean(0), 0.1)
        logits = model.student(features)
        far = functional.kl_div((logits / 2).log_softmax(-1), soft, reduction="batchmean")
        return far + functional.cross_entropy(logits, labels, weight=1 + model.centre)

    def network() -> nn.Module:
        return nn.Sequential(nn.Linear(10, 16), nn.RMSNorm(16), nn.Mish(), nn.Linear(16, CLASSES))

    model = nn.ModuleDict({"student": network(), "teacher": network().requires_grad_(False)})
    model.register_buffer("centre", torch.rand(CLASSES))
    return with_loss(model, loss, features=torch.randn(8, 10), labels=classes(8))


def graph_network() -> Case:
    def loss(model, nodes, edges, labels):
        source, target = edges
        x = model.first(nodes)
        degree = nodes.new_ones(len(nodes)).scatter_add_(0, target, nodes.new_ones(len(target)))
        sums = torch.zeros_like(x).index_add_(0, target, x[source])
        y = functional.normalize(functional.elu(x + sums / degree[:, None]))
        return functional.cross_entropy(model.head(y), labels)

    model = nn.ModuleDict({"first": nn.Linear(6, 16), "head": nn.Linear(16, CLASSES)})
    batch = {"nodes": torch.randn(10, 6), "edges": torch.randint(10, (2, 30))}
    return with_loss(model, loss, **batch, labels=classes(10))


def temporal_convolutions() -> Case:
    def loss(model, series, target):
        for layer in model:
            reach = 2 * layer.dilation[0]
            series = series + functional.glu(layer(functional.pad(series, (reach, 0))), 1)
        return functional.l1_loss(series[..., -1], target)

    layers = (parametrizations.weight_norm(nn.Conv1d(6, 12, 3, dilation=2**n)) for n in range(2))
    series, target = torch.randn(BATCH, 6, 16), torch.randn(BATCH, 6)
    return with_loss(nn.ModuleList(layers), loss, series=series, target=target)


MODELS: dict[str, Builder] = {
    "nn-transformer": transformer,
    "nn-lstm": lstm,
    "nn-gru": gru,
    "nn-unet": unet,
    "nn-discriminator": discriminator,
    "nn-recommender": recommender,
    "nn-distillation": distillation,
    "nn-graph": graph_network,
    "nn-temporal": temporal_convolutions,
}
