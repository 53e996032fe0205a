"""The package among threads, signals, forks, GPUs and ranks."""

import ast
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from numpy.testing import assert_allclose, assert_equal

import ingot
from fixtures import FOLDER, Case, batch_of, tensors_in, trainer_of


def output_of(script, launcher=(), **environment):
    """Of a Python of its own, which must end without a word on standard error."""
    script = "from fixtures import *\n" + textwrap.dedent(script)
    done = subprocess.run(
        [*launcher, sys.executable, "-B", "-c", script],
        cwd=Path(__file__).parent,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, ""), (done.returncode, done.stderr)
    return done.stdout


class Threads(Case):
    def test_threads_take_turns(self):
        shared, alone, batch = trainer_of("lm_dropout"), trainer_of("lm_dropout"), batch_of("lm")

        def work(_):
            shared.evaluate(batch)
            shared.state_dict()
            return shared.step(batch)

        with ThreadPoolExecutor(4) as pool:
            results = sorted(pool.map(work, range(100)), key=lambda result: result.step)
        self.assertEqual(repr(results), repr([alone.step(batch) for _ in range(100)]))
        assert_equal(shared.state_dict(), alone.state_dict())

    def test_a_step_releases_the_interpreters_lock(self):
        trainer, batch = trainer_of("lm"), batch_of("lm")
        # No thread is then made to give the lock up.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        start, ran = threading.Event(), []
        other = threading.Thread(target=lambda: ran.append(start.wait()))
        other.start()
        start.set()
        deadline = time.monotonic() + 20
        while not ran and time.monotonic() < deadline:
            trainer.step(batch)
        self.assertTrue(ran)


class Process(Case):
    def test_ctrl_c_ends_a_loop_between_steps(self):
        trainer, alone, batch = trainer_of("lm"), trainer_of("lm"), batch_of("lm")
        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            while True:
                trainer.step(batch)
        for _ in range(trainer.steps):
            alone.step(batch)
        assert_equal(trainer.state_dict(), alone.state_dict())

    def test_ctrl_c_stops_the_compiler(self):
        dumps = self.folder / "dumps"
        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt():
            while not list(dumps.glob("*.mlir")):
                time.sleep(0.001)
            signal.raise_signal(signal.SIGINT)

        threading.Thread(target=interrupt, daemon=True).start()
        with self.assertRaises(KeyboardInterrupt):
            ingot.compile(FOLDER / "lm.pt2", dump_ir=dumps)
        self.assertFalse(list(dumps.glob("*.ll")))
        ingot.compile(FOLDER / "views.pt2", dump_ir=dumps).step(batch_of("views"))
        self.assertTrue(list(dumps.glob("*.ll")))

    def test_it_leaves_signals_floats_and_pytorch_alone(self):
        script = """
            import sys
            trainer = ingot.compile(FOLDER / "views.pt2", dump_ir=tempfile.mkdtemp())
            trainer.step(batch_of("views"))
            assert "torch" not in sys.modules and float("5e-324") > 0
        """
        handlers = """
            status = Path("/proc/self/status").read_text().split("SigCgt:")[1].split()[0]
            print(int(status, 16) % 2**31)
        """
        caught = output_of(script + handlers, TMPDIR=self.folder)
        self.assertEqual(int(caught), 1 << (signal.SIGINT - 1))

    def test_forks_and_daemon_threads_end_cleanly(self):
        script = """
            import os, threading, time
            trainer, batch = trainer_of("views", threads=2), batch_of("views")
            if os.fork() == 0:
                try:
                    trainer.step(batch)
                except ingot.Error as error:
                    print(error)
            else:
                assert os.wait()[1] == 0
                def train():
                    while True:
                        trainer.step(batch)
                threading.Thread(target=train, daemon=True).start()
                time.sleep(0.02)
        """
        self.assertIn("after a fork", output_of(script, PYTHONWARNINGS="ignore"))

    @unittest.skipUnless("INGOT_SIMULATED_GPU" in os.environ, "built without CUDA")
    def test_a_gpu_from_another_thread(self):
        script = """
            from concurrent.futures import ThreadPoolExecutor
            trainer = ingot.compile(FOLDER / "views.pt2", device="cuda", precision="f32")
            print(ThreadPoolExecutor().submit(trainer.step, batch_of("views")).result().loss)
        """
        loss = output_of(script, LD_LIBRARY_PATH=os.environ["INGOT_SIMULATED_GPU"])
        assert_allclose(float(loss), tensors_in("reference")["views/loss"], 1e-5)

    def output_of_two_ranks(self, script):
        launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
        # As in tests/ranks/launch.cpp, the job stays on this machine.
        local = {
            "plm": "isolated",
            "ras": "^slurm",
            "oob_tcp_if_include": "lo",
            "pml": "ob1",
            "btl": "self,vader",
        }
        settings = {f"OMPI_MCA_{name}": value for name, value in local.items()}
        return output_of(script, launcher, **settings, TMPDIR=self.folder)

    @unittest.skipUnless("INGOT_TEST_RANKS" in os.environ, "built without MPI")
    def test_two_ranks_have_the_bits_of_one(self):
        script = """
            trainer = ingot.compile(FOLDER / "views.pt2", optimizer=ingot.AdamW(0.01), zero=3)
            x = batch_of("views", ingot.rank())["x"]
            try:
                trainer.step(x[ingot.rank():])
            except ingot.InputError:
                losses = [trainer.step(x).loss for _ in range(3)]
            if ingot.rank() == 0:
                print([ingot.world_size(), *losses])
        """
        printed = self.output_of_two_ranks(script)
        alone, batches = trainer_of("views"), [batch_of("views", rank) for rank in range(2)]
        losses = [alone.accumulate(batches).loss for _ in range(3)]
        self.assertEqual(ast.literal_eval(printed), [2, *losses])

    @unittest.skipUnless("INGOT_TEST_RANKS" in os.environ, "built without MPI")
    def test_a_chosen_layout_says_which_batches_a_rank_takes(self):
        # One micro-batch leaves two ranks no choice but to share the model.
        script = """
            import contextlib, io
            with contextlib.redirect_stderr(io.StringIO()) as said:
                trainer = ingot.compile(
                    FOLDER / "views.pt2", optimizer=ingot.AdamW(0.01), layout="auto", accumulate=1,
                    context_parallel=1
                )
            batch = batch_of("views", trainer.data_rank)
            try:
                trainer.accumulate([batch, batch])
            except ingot.InputError:
                losses = [trainer.step(batch).loss for _ in range(3)]
            if ingot.rank() == 0:
                print([trainer.layout, said.getvalue(), trainer.data_ranks, losses])
        """
        layout, said, data_ranks, losses = ast.literal_eval(self.output_of_two_ranks(script))
        self.assertIn("--pipeline-parallel 2", layout)
        self.assertIn("The choice gives the bits of one rank", said)
        self.assertEqual(data_ranks, 1)
        alone = trainer_of("views")
        self.assertEqual(losses, [alone.step(batch_of("views", 0)).loss for _ in range(3)])


if __name__ == "__main__":
    unittest.main()
