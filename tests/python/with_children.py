"""What test_children.py runs, as with_children.py FOLDER SCENARIO..."""

import multiprocessing
import operator
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

EARLY_ENVIRONMENT = os.environ.copy()
os.environ["OMP_NUM_THREADS"] = "2"  # so that OpenMP has threads to lose, even on one core

import gestalt as flow  # noqa: E402

SAY_SIZE = [sys.executable, "-c", "import gestalt; print(gestalt.env.get_world_size())"]


def product(factor):
    x = flow.ones(512, 512)
    return (x @ (x * factor)).mean().item()


def split():
    return flow.tensor([1.0, 2, 3, 4], placement=flow.placement.all("cpu"), sbp=flow.sbp.split(0))


def split_sum():
    return split().sum().item()


def refusal(call, *arguments):
    try:
        call(*arguments)
    except flow.Error as error:
        return str(error)
    return "it was not refused"


def fork_and_exit(work, status=0):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        work()
        sys.exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == status


def forks(folder):
    rank, size = flow.env.get_rank(), flow.env.get_world_size()
    for status in 0, 3:
        fork_and_exit(lambda: product(1), status)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(product, [1, 2, 3]) == [512, 1024, 1536]
        assert pool.apply(flow.env.get_rank) == rank
        assert pool.apply(operator.neg, [flow.arange(3)]).tolist() == [0, -1, -2]
        if size == 1:
            assert pool.apply(split_sum) == 10
        for call in [split_sum, flow.comm.barrier] if size > 1 else []:
            assert f"forked from rank {rank}" in refusal(pool.apply, call)
    with ThreadPoolExecutor() as threads:
        pool = threads.submit(multiprocessing.get_context("fork").Pool, 1).result()
        with pool:
            assert pool.apply(product, [2]) == 1024


def image_loaders(folder):
    loader = flow.data.ImageLoader(folder, batch_size=2, resolution=8)

    def in_the_child():
        assert "made before a fork" in refusal(list, loader)
        assert len(list(flow.data.ImageLoader(folder, batch_size=2, resolution=8))) == 2

    fork_and_exit(in_the_child)
    assert len(list(loader)) == 2


def spawns(folder):
    for method in "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply(flow.env.get_world_size) == 1
            assert pool.apply(split_sum) == 10


def subprocesses(folder):
    without_pmix = {name: value for name, value in os.environ.items() if "PMIX" not in name}
    for environment in None, EARLY_ENVIRONMENT, without_pmix:
        assert subprocess.check_output(SAY_SIZE, env=environment) == b"1\n"
    orphan = ["sh", "-c", '"$@" &', "sh", *SAY_SIZE]
    assert subprocess.check_output(orphan, env=os.environ.copy()) == b"1\n"


def own_mpirun(folder):
    """Open MPI's mpirun refuses to start while it sees another's variables."""
    if flow.env.get_rank() == 0:
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("OMPI_", "PMIX_"))}
        clean |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        command = ["mpirun", "--oversubscribe", "--mca", "pml", "ob1", "-n", "2", *SAY_SIZE]
        sizes = subprocess.check_output(command, env=clean, stdin=subprocess.DEVNULL, text=True)
        assert sizes.replace("\n", "") == "22"


class Products:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return flow.tensor(product(index))


def stack(samples):
    return flow.stack(samples)


def pytorch_workers(folder):
    import torch

    for method in "fork", "spawn":
        workers = {"num_workers": 1, "multiprocessing_context": method}
        for batch in torch.utils.data.DataLoader(Products(), 4, collate_fn=stack, **workers):
            assert batch.tolist() == [0, 512, 1024, 1536]
            assert split_sum() == 10


if __name__ == "__main__":
    for scenario in sys.argv[2:]:
        assert product(1) == 512 and split_sum() == 10
        globals()[scenario](Path(sys.argv[1]))
    assert split_sum() == 10
