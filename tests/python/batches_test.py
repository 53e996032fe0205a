"""What a batch may be, and that none is misread."""

import collections
import unittest

import numpy as np

from fixtures import Case, batch_of, trainer_of


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class Batches(Case):
    def test_containers(self):
        trainer, batch = trainer_of("lm"), batch_of("lm")
        loss = trainer.evaluate(batch).loss
        self.assertNotEqual(trainer.evaluate(batch_of("lm", 1)).loss, loss)
        backwards = dict(reversed(batch.items()))
        for given in (tuple(batch.values()), [*batch.values()], collections.UserDict(backwards)):
            self.assertEqual(trainer.evaluate(given).loss, loss)
        trainer, batch = trainer_of("views"), batch_of("views")
        self.assertEqual(trainer.evaluate(batch["x"]).loss, trainer.evaluate(batch).loss)

    def test_layouts(self):
        trainer = trainer_of("cnn")
        images, labels = batch_of("cnn").values()
        for given in (
            np.asfortranarray(images),
            images[::-1, :, ::-1],
            np.tile(images, 2)[..., 3:9],
            np.tile(images, 2)[..., ::2],
            np.broadcast_to(images[:1, :, :, :1], images.shape),
            images.astype(np.float16).swapaxes(2, 3),
            misaligned(images),
        ):
            dense = np.array(given, np.float32, order="C")
            expected = trainer.evaluate((dense, labels[::-1].copy())).loss
            self.assertEqual(trainer.evaluate((given, labels[::-1])).loss, expected)
        wrapped = OnlyDlpack(images), OnlyDlpack(labels)
        self.assertEqual(trainer.evaluate(wrapped).loss, trainer.evaluate((images, labels)).loss)

    def test_integers_of_any_width_that_fit(self):
        trainer = trainer_of("cnn")
        images, labels = batch_of("cnn").values()
        loss = trainer.evaluate((images, labels)).loss
        for kind in "bBhHiIlL":
            self.assertEqual(trainer.evaluate((images, labels.astype(kind))).loss, loss)
        for large in (labels + 2**32, labels - 2**32, labels.astype(np.uint32) + 2**31):
            with self.refuses("'labels' has a value that does not fit int32"):
                trainer.step((images, large))

    def test_a_refused_batch_changes_nothing(self):
        trainer, batch = trainer_of("cnn"), batch_of("cnn")
        images, labels = batch.values()
        for given, pattern in [
            ((images[:3], labels[:3]), r"\[4,2,6,6\], but .* \[3,2,6,6\]. Shapes are static"),
            ((images.transpose(0, 2, 3, 1), labels), "Shapes are static"),
            ((images.astype(np.float64), labels), "'images' takes float32.* has float64"),
            ((images.astype(np.complex64), labels), "has complex64"),
            ((images.astype(">f4"), labels), "'images' is a .*ndarray that DLPack cannot read"),
            ((images.astype(np.uint8), labels), "has uint8"),
            ((images, labels.astype(np.float32)), "'labels' takes integers"),
            ((images, labels > 0), "has bool"),
            ((images, "0120"), "'labels' is a str"),
            ((images, labels.tolist()), "'labels' is a list"),
            ((images, labels, labels), "takes 2 arguments by position, but the batch has 3"),
            ({"images": images}, "lacks the input 'labels'"),
            ({**batch, "weights": labels}, "no input 'weights'; it has 'images', 'labels'"),
            ((images, labels + 3), r"make_pt2.py:\d+: error: .* outside \[0, 3\)"),
        ]:
            with self.subTest(pattern), self.refuses(pattern):
                trainer.step(given, lr=0.5)
        fresh = trainer_of("cnn")
        self.assertEqual(repr(trainer.step(batch)), repr(fresh.step(batch)))
        np.testing.assert_equal(trainer.state_dict(), fresh.state_dict())


if __name__ == "__main__":
    unittest.main()
