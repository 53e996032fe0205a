"""`ingot.compile` on modules, against PyTorch."""

import contextlib
import copy
import random
import unittest
import warnings

import torch
import transformers
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ingot


class Classifier(nn.Module):
    def __init__(self, between=None):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Tanh())
        self.head = nn.Linear(8, 3)
        self.between = between or nn.Identity()

    def forward(self, x, y):
        logits = self.head(self.between(self.body(x)))
        return functional.cross_entropy(logits, y), logits


class Centring(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.register_buffer("mean", torch.zeros(8))
        self.register_buffer("former", torch.zeros(8))
        self.plain = torch.zeros(8)
        self.update = update

    def forward(self, x):
        if self.training:
            self.update(self, x.data.square().mean(0))
        return x - self.mean - self.former - self.plain


def batch():
    return torch.randn(5, 6), torch.randint(3, (5,))


def tiny_gpt2():
    config = transformers.GPT2Config(
        vocab_size=50,
        n_positions=16,
        n_embd=16,
        n_layer=2,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    return transformers.GPT2LMHeadModel(config)


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def assert_step(self, trainer, module, args=(), kwargs=None):
        """The trainer's step has the module's loss and gradients."""
        output = module(*args, **(kwargs or {}))
        loss = output if torch.is_tensor(output) else output[0]
        module.zero_grad()
        loss.backward()
        self.assertAlmostEqual(trainer.step(kwargs or args).loss, loss.item(), places=4)
        for key, weight in module.named_parameters():
            if weight.grad is not None:
                assert_close(trainer.gradient(key), weight.grad, atol=1e-5, rtol=1e-4)


class Training(Case):
    def test_the_optimizers_are_pytorchs(self):
        for ours, theirs, settings in [
            (ingot.AdamW, torch.optim.AdamW, {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-3}),
            (ingot.SGD, torch.optim.SGD, {"lr": 0.1, "momentum": 0.9}),
        ]:
            module = Classifier()
            optimizer = ours(**settings, weight_decay=0.3, clip=0.5)
            trainer = ingot.compile(module, batch(), optimizer=optimizer)
            optimizer = theirs(module.parameters(), **settings, weight_decay=0.3)
            for _ in range(5):
                self.assert_step(trainer, module, batch())
                nn.utils.clip_grad_norm_(module.parameters(), 0.5)
                optimizer.step()
            assert_close(trainer.state_dict(), module.state_dict(), atol=1e-5, rtol=1e-4)
            module.load_state_dict(trainer.state_dict())

    def test_evaluation_follows_eval(self):
        module, (x, y) = Classifier(nn.Dropout(0.5)), batch()
        trainer = ingot.compile(module, (x, y))
        trainer.step((x, y))
        module.load_state_dict(trainer.state_dict())
        loss, logits = module.eval()(x, y)
        self.assertAlmostEqual(trainer.evaluate((x, y)).loss, loss.item(), places=5)
        assert_close(trainer.predict(x), {1: logits})

    def test_each_layer_trains_in_the_mode_that_it_is_in(self):
        frozen_statistics = Classifier()
        frozen_statistics.body[1].eval()
        for module in (frozen_statistics, Classifier(nn.Dropout(0.5)).eval()):
            trainer = ingot.compile(module, batch())
            self.assert_step(trainer, module, batch())
            self.assertEqual(trainer.state_dict()["body.1.running_mean"].abs().sum(), 0)

    def test_the_module_is_left_as_it_was(self):
        module = Classifier(nn.Dropout(0.5))
        module.head.eval().bias.requires_grad_(False)
        example = batch()

        def state():
            modes = [(part.training, len(part._forward_hooks)) for part in module.modules()]
            weights = [(weight.requires_grad, weight.grad) for weight in module.parameters()]
            return modes, weights, random.getstate(), torch.get_rng_state().tolist()

        before, weights = state(), copy.deepcopy(module.state_dict())
        ingot.compile(module, example).step(example)
        self.assertEqual(state(), before)
        assert_close(module.state_dict(), weights, atol=0, rtol=0)
        self.assertIsInstance(module(*example), tuple)

    def test_no_grad_regions_survive_the_callers_mode(self):
        def scaled(x):
            with torch.no_grad():
                scale = x.square().mean()
            return x * scale

        for mode in (torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")):
            module = Classifier(scaled)
            with mode():
                trainer = ingot.compile(module, batch())
            self.assert_step(trainer, module, batch())

    def test_a_transformer_takes_an_encoding_whose_labels_are_its_ids(self):
        module, ids = tiny_gpt2().eval(), torch.randint(50, (2, 8))
        example = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids}
        trainer = ingot.compile(module, transformers.BatchEncoding(example))
        other = transformers.BatchEncoding({**example, "labels": torch.randint(50, (2, 8))})
        other["attention_mask"][0, 5:] = 0
        logits = trainer.predict({**other, "labels": None})["logits"]
        assert_close(logits, module(**other).logits, atol=1e-5, rtol=1e-4)
        self.assert_step(trainer, module, kwargs=other)
        module.load_state_dict(trainer.state_dict())

    def test_a_module_in_bf16_gets_its_own_types_back(self):
        module = Classifier().bfloat16()
        x, y = batch()
        trainer = ingot.compile(module, (x.bfloat16(), y), precision="bf16")
        assert_close(trainer.state_dict(), module.state_dict(), atol=0, rtol=0)
        trainer.step((x.bfloat16(), y))
        weight = trainer.state_dict(f32=True)["head.weight"]
        self.assertFalse(torch.equal(weight, weight.bfloat16().float()))
        assert_close(trainer.state_dict()["head.weight"], weight.bfloat16(), atol=0, rtol=0)

    def test_exported_programs(self):
        module, example = Classifier(), batch()
        exports = [torch.export.export(module.train(mode), example) for mode in (False, True)]
        trainer = ingot.compile(exports[1], evaluation=exports[0])
        loss = copy.deepcopy(module).eval()(*example)[0].item()
        self.assertAlmostEqual(trainer.evaluate(example).loss, loss, places=5)
        self.assert_step(trainer, module, example)

    def test_without_an_optimizer_it_predicts(self):
        module, x = Classifier().body, batch()[0]
        assert_close(ingot.compile(module, x, optimizer=None).predict(x), {0: module.eval()(x)})

    def test_buffers_that_a_layer_assigns(self):
        def assign(layer, mean):
            layer.former, layer.mean = layer.mean, 0.9 * layer.mean + 0.1 * mean

        def write_through_data(layer, mean):
            layer.mean.data.mul_(0.9).add_(0.1 * mean)

        for update in (assign, write_through_data):
            module = Classifier(Centring(update))
            trainer = ingot.compile(module, batch(), optimizer=ingot.SGD(0.0))
            for _ in range(3):
                self.assert_step(trainer, module, batch())
            assert_close(trainer.state_dict(), module.state_dict())

    def test_layer_drop_that_is_off(self):
        module = Classifier(lambda x: x * 0 if torch.rand([]) < 0.0 else x)
        self.assert_step(ingot.compile(module, batch()), module, batch())


class Batches(Case):
    def test_tensors_of_any_layout(self):
        module, (x, y) = Classifier().eval(), batch()
        trainer = ingot.compile(module, (x, y))
        for given in (x.T.contiguous().T, x[:1].expand(5, 6), x.bfloat16(), nn.Parameter(x)):
            assert_close(trainer.predict(given)[1], module(given.float(), y)[1])
        negated = torch.complex(x, x).conj().imag
        assert_close(trainer.predict(negated)[1], module(-x, y)[1])
        for given in (x.double(), x.to_sparse(), x.to("meta"), x.to(torch.float8_e4m3fn)):
            with self.assertRaisesRegex(ingot.InputError, "'x'"):
                trainer.predict(given)

    def test_nested_arguments_and_constants(self):
        class Nested(nn.Linear):
            def forward(self, X, parts, unused, power=1):  # noqa: N803
                return (super().forward(X) * parts["a"] + parts["b"][1]).pow(power).sum()

        def arguments(power):
            parts = {"b": [torch.randn(2), torch.randn(2)], "a": torch.randn(2)}
            return torch.randn(2), parts, torch.ones(1), power

        module = Nested(2, 2)
        trainer = ingot.compile(module, arguments(2))
        x, parts, *rest = arguments(2)
        self.assert_step(trainer, module, (x, dict(reversed(parts.items())), *rest))
        with self.assertRaisesRegex(ingot.InputError, "'power' is 3 .* compiled in as 2"):
            trainer.step(arguments(3))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def halve(*gradients):
    return gradients[0] / 2


class Refusals(Case):
    def assert_refused(self, module, pattern):
        with self.assertRaisesRegex(ingot.InputError, pattern):
            ingot.compile(module, batch())

    def test_a_backward_of_ones_own(self):
        self.assert_refused(Classifier(Reverse.apply), "autograd.Function .*Reverse")
        module = Classifier(lambda x: x * Reverse.apply(x.detach()))
        self.assert_step(ingot.compile(module, batch()), module, batch())

    def test_gradient_checkpointing_is_right_or_refused(self):
        module = Classifier(lambda x: checkpoint(torch.sin, x, use_reentrant=True))
        self.assert_refused(module, "memory_budget")
        module = Classifier(lambda x: checkpoint(torch.sin, x, use_reentrant=False))
        self.assert_step(ingot.compile(module, batch()), module, batch())

    def test_regions_without_gradients_are_right_or_refused(self):
        def inside(*modes):
            def scaled(x):
                with contextlib.ExitStack() as stack:
                    for mode in modes:
                        stack.enter_context(mode())
                    scale = x.square().mean()
                return x * scale.clone() + x.sin()

            return Classifier(scaled)

        def autocast():
            return torch.autocast("cpu", enabled=False)

        self.assert_refused(inside(torch.inference_mode), "inference_mode")
        self.assert_refused(inside(autocast, torch.no_grad), "inside autocast")
        self.assert_refused(inside(torch.no_grad, autocast, torch.enable_grad), "inside autocast")
        for module in (inside(torch.no_grad, autocast), inside(torch.no_grad, torch.enable_grad)):
            self.assert_step(ingot.compile(module, batch()), module, batch())

    def test_hooks(self):
        self.assert_refused(Classifier(lambda x: (x.register_hook(halve), x)[1]), "hook halve")
        module = Classifier(lambda x: (x.grad_fn.register_prehook(halve), x)[1])
        self.assert_refused(module, "hook halve on TanhBackward")
        module = Classifier()
        for register, holder in [
            (module.head.register_full_backward_hook, "'head'"),
            (module.register_full_backward_pre_hook, "the module"),
            (module.head.bias.register_hook, "'head.bias'"),
            (module.head.bias.register_post_accumulate_grad_hook, "'head.bias'"),
            (nn.modules.module.register_module_full_backward_hook, "every module"),
        ]:
            with register(halve):
                self.assert_refused(module, f"hook halve on {holder}")

    def test_state_that_an_export_would_lose(self):
        for update, pattern in [
            (lambda layer, new: setattr(layer, "plain", layer.plain + new), "'between.plain'"),
            (lambda layer, new: setattr(layer.mean, "data", new), "assignment to .data"),
        ]:
            self.assert_refused(Classifier(Centring(update)), pattern)
        self.assert_refused(Classifier(lambda x: (x.data.round_(), x)[1]), "write through .data")
        module = Classifier(Centring(lambda layer, new: setattr(layer, "plain", new)))
        with warnings.catch_warnings(action="ignore"):
            self.assert_step(ingot.compile(module, batch()), module, batch())

    def test_parameters_that_an_export_would_lose(self):
        module = Classifier(lambda x: x * listed[0][:1])
        listed = [module.head.bias]
        self.assert_refused(module, "link to 'head.bias'")
        listed = [module.head.bias.detach().clone()]
        self.assert_step(ingot.compile(module, batch()), module, batch())

        module = Classifier(lambda x: (module.head.requires_grad_(False), x)[1])
        self.assert_refused(module, "requires_grad_")
        module = Classifier()
        module.twin = nn.Parameter(module.head.bias.data)
        self.assert_refused(module, "tie them")

    def test_state_in_a_list(self):
        def update(layer, new):
            layer.kept[0] = layer.kept[0] + new

        module = Classifier(Centring(update))
        module.between.kept = [torch.zeros(8)]
        self.assert_refused(module, "between.kept")

    def test_an_error_in_forward_leaves_nothing_behind(self):
        module = Classifier(lambda x: x.view(7, 7))
        with self.assertRaisesRegex(RuntimeError, "invalid for input"):
            ingot.compile(module, batch())
        self.assertFalse(module._forward_hooks or torch._C._len_torch_function_stack())

    def test_a_module_that_cannot_be_evaluated_still_trains(self):
        class Detector(Classifier):
            def forward(self, x, y):
                return super().forward(x, y)[0 if self.training else slice(None)]

        class Merging(Classifier):
            def train(self, mode=True):
                self.shift.data += self.training - mode
                return super().train(mode)

        merging = Merging()
        merging.shift = nn.Parameter(torch.tensor(0.1))
        for module, options in [
            (Detector(), {}),
            (merging, {}),
            (Classifier(), {"evaluation": False}),
        ]:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                trainer = ingot.compile(module, batch(), **options)
            self.assertEqual(any("only train" in str(w.message) for w in caught), not options)
            self.assert_step(trainer, module, batch())
            with self.assertRaisesRegex(ingot.InputError, "eval"):
                trainer.evaluate(batch())
        self.assertEqual(merging.shift, torch.tensor(0.1))

    def test_mistaken_arguments(self):
        module = Classifier()
        with self.assertRaisesRegex(TypeError, "ingot.AdamW.* not torch.optim"):
            ingot.compile(module, batch(), optimizer=torch.optim.AdamW(module.parameters()))
        with self.assertRaisesRegex(ingot.InputError, "does not fit Classifier.forward"):
            ingot.compile(module, {"images": batch()[0]})
        with self.assertRaisesRegex(ingot.InputError, "loss"):
            ingot.compile(module.body, batch()[0])


if __name__ == "__main__":
    unittest.main()
