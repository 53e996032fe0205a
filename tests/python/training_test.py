"""Steps, weights, checkpoints and programs."""

import subprocess
import sys
import unittest

import numpy as np
from numpy.testing import assert_allclose, assert_equal

import ingot
from fixtures import FOLDER, Case, batch_of, program_of, tensors_in, trainer_of


class Steps(Case):
    def test_results_are_pytorchs(self):
        reference = tensors_in("reference")
        for name in ("lm", "cnn"):
            trainer, batch = trainer_of(name), batch_of(name)
            assert_allclose(trainer.evaluate(batch).loss, reference[f"{name}/evaluation"], 1e-5)
            assert_allclose(trainer.step(batch).loss, reference[f"{name}/loss"], 1e-5)
            readers = {"gradients": trainer.gradient, "buffers": trainer.state_dict().get}
            compared = [key.split("/") for key in reference if key.startswith(f"{name}/")]
            compared = [key for key in compared if key[1] in readers]
            self.assertGreater(len(compared), 5)
            for key in compared:
                assert_allclose(readers[key[1]](key[2]), reference["/".join(key)], 1e-4, 1e-5)

    def test_micro_batches_rate_and_clipping(self):
        optimizer = ingot.SGD(0.0, weight_decay=0.25, clip=1e6)
        trainer = ingot.compile(FOLDER / "views.pt2", optimizer=optimizer)
        batches, before = [batch_of("views", i) for i in range(3)], trainer.state_dict()
        gradients = []
        for batch in batches:
            trainer.step(batch)
            gradients.append({key: trainer.gradient(key) for key in before})
        trainer.set_hyperparameter("clip", 0.125)
        result = trainer.accumulate(iter(batches), lr=0.5)

        self.assertEqual((result.step, result.lr, trainer.hyperparameter("lr")), (4, 0.5, 0.5))
        mean = {key: sum(each[key] for each in gradients) / 3 for key in before}
        norm = np.sqrt(sum(np.square(gradient).sum() for gradient in mean.values()))
        assert_allclose(result.grad_norm, norm, 1e-5)
        for key, weight in trainer.state_dict().items():
            update = mean[key] * 0.125 / norm + 0.25 * before[key]
            assert_allclose(weight, before[key] - 0.5 * update, atol=1e-6)

    def test_predictions(self):
        trainer = ingot.compile(FOLDER / "cnn_eval.pt2", optimizer=None)
        outputs = trainer.predict(batch_of("cnn"))
        self.assertEqual((list(outputs), trainer.program.outputs), ([0], {"0": []}))
        assert_allclose(outputs[0], tensors_in("reference")["cnn/evaluation"], 1e-5)
        with self.refuses("returns only its loss"):
            trainer_of("cnn").predict(batch_of("cnn"))

    def test_options_reach_the_compiler_and_the_trainer(self):
        archive, batch = FOLDER / "views.pt2", batch_of("views")
        trainer = ingot.compile(
            archive, optimizer=ingot.Muon(), precision="fp16", loss_scale=8, max_skips=2
        )
        result, exact = trainer.step(batch), trainer_of("views").step(batch)
        self.assertEqual(result.loss_scale, 8)
        self.assertTrue(0 < abs(result.loss / exact.loss - 1) < 0.01)
        self.assertTrue(trainer.step(batch["x"] * np.nan).skipped)
        with self.assertRaisesRegex(ingot.DivergenceError, "2 steps in a row"):
            trainer.step(batch["x"] * np.nan)
        with self.refuses("the smallest that can be met"):
            ingot.compile(archive, memory_budget=100)

    def test_errors(self):
        archive = FOLDER / "views.pt2"
        with self.refuses("such as 512MiB"):
            ingot.compile(archive, memory_budget="plenty")
        with self.assertRaisesRegex(TypeError, "unknown option 'steps'"):
            ingot.compile(archive, steps=3)
        with self.assertRaisesRegex(ValueError, "missing.pt2"):
            ingot.compile(self.folder / "missing.pt2")
        with self.assertRaisesRegex(ingot.Error, "(?s)eigvalsh.*airy_ai|airy_ai.*eigvalsh"):
            ingot.compile(FOLDER / "unsupported.pt2")
        with self.refuses("cannot evaluate"):
            ingot.compile(FOLDER / "noisy.pt2").evaluate(batch_of("views"))


class Weights(Case):
    def test_a_state_dict_is_a_copy_that_loads_back(self):
        trainer, other, batch = trainer_of("cnn"), trainer_of("cnn"), batch_of("cnn")
        trainer.step(batch)
        state, loss = trainer.state_dict(), trainer.evaluate(batch).loss
        trainer.step(batch)
        del trainer
        self.assertEqual(state["norm.num_batches_tracked"].dtype, np.int64)
        other.load_state_dict({key: value.T.copy().T for key, value in state.items()})
        self.assertEqual(other.evaluate(batch).loss, loss)

        bias = state.pop("head.bias")
        with self.refuses("lacks 'head.bias'"):
            other.load_state_dict(state)
        other.load_state_dict({"head.bias": bias + 1, "unknown": bias}, strict=False)
        assert_equal(other.state_dict(), {**state, "head.bias": bias + 1})

    def test_a_saved_program_resumes_with_the_same_bits(self):
        trainer = trainer_of("lm_dropout", seed=3)
        batches = [batch_of("lm", i) for i in range(5)]
        unseeded = trainer_of("lm_dropout").step(batches[0])
        self.assertNotEqual(trainer.step(batches[0]).loss, unseeded.loss)
        trainer.step(batches[1], lr=0.03)
        trainer.save(self.folder / "checkpoint", {"epoch": "7"})
        trainer.program.save(self.folder / "step.ingot")

        resumed = ingot.Trainer(str(self.folder / "step.ingot"), threads=1)
        with self.refuses("holds no weights"):
            resumed.step(batches[2])
        checkpoint = resumed.load(self.folder / "checkpoint")
        self.assertEqual(
            (checkpoint.step, checkpoint.metadata["epoch"], resumed.steps), (2, "7", 2)
        )
        for batch in batches[2:]:
            self.assertEqual(resumed.step(tuple(batch.values())).loss, trainer.step(batch).loss)
        assert_equal(resumed.state_dict(), trainer.state_dict())

    def test_the_command_trains_a_saved_program(self):
        program_of("cnn").save(self.folder / "step.ingot")
        run = [sys.executable, "-c", "from ingot.__main__ import ingot_run; ingot_run()"]
        flags = ["--weights", FOLDER / "cnn.pt2", "--data", FOLDER / "cnn_data.safetensors"]
        command = [*run, "step.ingot", *flags, "--steps", "3", "--out", "run"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        self.assertEqual(trainer_of("cnn").load(self.folder / "run").step, 3)
        version = subprocess.check_output([sys.executable, "-m", "ingot", "--version"], text=True)
        self.assertIn(ingot.__version__, version)


if __name__ == "__main__":
    unittest.main()
