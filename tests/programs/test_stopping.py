"""Ctrl-C saves before it stops, and --keep leaves older saves, in gpt and in resnet."""

import json
import os
import signal
import subprocess
import time
import unittest
from contextlib import contextmanager

from pictures import write_folder
from running import SCRATCH, command_for, main, succeed, write_text

COMMON = "--device cpu --autocast off --batch 2 --steps 1000000".split()
FLAGS = {
    "gpt": [*COMMON, "--text", write_text(), "--context=4"],
    "resnet": [*COMMON, "--images", write_folder("images", 6), "--size=8", "--optimizer=sgd"],
}
INDEX = "model.safetensors.index.json"


def saved_step(index):
    return json.loads(index.read_text())["gestalt"]["training"]["variables"]["step"]


@contextmanager
def training(program, folder, *flags, ranks=1, env=None):
    """A job that has taken a step, in a process group of its own, as a terminal would run it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # so that it is not ignored there
    command = command_for(program, *FLAGS[program], *flags, "--checkpoint", folder, ranks=ranks)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, env=env, **streams) as job:
        try:
            assert any("step" in line for line in job.stdout)
            yield job
        finally:
            job.kill()


class Stopping(unittest.TestCase):
    def test_ctrl_c_saves_the_last_step(self):
        for program in FLAGS:
            folder = SCRATCH / f"{program}-alone"
            with self.subTest(program=program), training(program, folder, "--json") as job:
                os.killpg(job.pid, signal.SIGINT)
                steps = 1 + len(job.stdout.readlines())
                self.assertEqual(job.wait(), 0)
                self.assertEqual(saved_step(folder / INDEX), steps)

    def test_ctrl_c_saves_under_mpirun(self):
        """mpirun allows one second by default, which a busy machine may need for other things."""
        patient = {**os.environ, "OMPI_MCA_odls_base_sigkill_timeout": "3"}
        with training("gpt", SCRATCH / "launched", ranks=2, env=patient) as job:
            os.killpg(job.pid, signal.SIGINT)
            job.communicate()
        self.assertGreaterEqual(saved_step(SCRATCH / "launched" / INDEX), 1)

    def test_a_second_ctrl_c_ends_a_job_that_is_stuck(self):
        command = command_for("test_checkpoint_saver", SCRATCH / "stuck")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            for pause in 1.5, 0:
                os.write(job.stdin.fileno(), b"nothing 0\n")
                self.assertEqual(job.stdout.readline(), b"0\n")
                job.send_signal(signal.SIGINT)
                time.sleep(pause)
            self.assertEqual(job.wait(timeout=30), -signal.SIGINT)

    def test_the_last_saves_are_kept(self):
        for program, flags in FLAGS.items():
            folder = SCRATCH / f"{program}-kept"
            saving = "--checkpoint", folder, "--save-every=1", "--keep=2", "--stop-after=3"
            succeed(program, *flags, *saving)
            steps = {index.name: saved_step(index) for index in folder.glob("*.json")}
            self.assertEqual(steps, {"save2.index.json": 2, INDEX: 3})
            self.assertEqual(len(list(folder.glob("model-*"))), 2)


main()
