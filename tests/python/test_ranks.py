"""Ranks that disagree, with default settings."""

import re

import pytest

START = """\
import sys
import gestalt as flow
rank, everywhere = flow.env.get_rank(), flow.placement.all(sys.argv[1])
B, S, P = flow.sbp.broadcast, flow.sbp.split(0), flow.sbp.partial_sum
x = flow.tensor([1.0, 2, 3, 4], placement=everywhere, sbp=S)
w = flow.ones(4, placement=everywhere, sbp=B, requires_grad=True)
"""


@pytest.fixture
def run(launch, device, tmp_path):
    """Runs lines on two ranks, after START."""

    def run_lines(*lines, succeeds=False):
        program = tmp_path / "program.py"
        program.write_text(START + "\n".join(lines))
        done = launch(2, program, device, tmp_path, succeeds=succeeds)
        assert succeeds or done.stdout == ""
        return done

    return run_lines


def at(*lines):
    """The place of one of these lines, counted from the end of START."""
    numbers = "|".join(str(START.count("\n") + line) for line in lines)
    return rf".*at \S*program\.py:({numbers})"


def assert_disagree(done, first, second):
    pattern = f"ranks 0 and 1 disagree.\n  rank 0: {first}\n  rank 1: {second}\n"
    assert re.search(pattern, done.stderr), done.stderr


def test_a_read_on_one_rank(run):
    done = run("if rank == 0: print(x.sum().item(), flush=True)")
    assert_disagree(done, "all-reduce for Tensor.item" + at(1), "the end of the program")


def test_a_read_of_another_tensor(run):
    done = run(
        "if rank == 0: print(x.sum().item(), flush=True)",
        "print((x * 1000).sum().item(), flush=True)",
    )
    assert_disagree(done, at(1), at(2))


def test_a_save_on_one_rank(run, tmp_path):
    done = run(
        "if rank == 0: flow.save({'w': w}, sys.argv[2] + '/w.safetensors')",
        "(w[:, None] * x).sum().backward()",
    )
    assert_disagree(done, "gestalt.save" + at(1), "all-reduce for .*gradient" + at(2))
    assert [path.name for path in tmp_path.iterdir()] == ["program.py"]


def test_an_exit_on_one_rank(run):
    done = run("if rank == 0: sys.exit(0)", "flow.comm.barrier()")
    assert_disagree(done, "the end of the program", "comm.barrier" + at(2))


def test_a_captured_step_on_one_rank(run):
    done = run(
        "step = flow.capture(lambda: x.sum().to_global(sbp=B))",
        "for _ in range(3 + rank): step()",
        "flow.comm.barrier()",
    )
    assert_disagree(done, "comm.barrier" + at(3), ".*all-reduce for to_global" + at(1, 2))


def test_broadcast_data_that_differ(run):
    done = run(
        "flow.tensor([5.0], placement=everywhere, sbp=B)",
        "y = flow.tensor([rank + 1.0], placement=everywhere, sbp=B)",
        "print((x * y).sum().item(), flush=True)",
    )
    places = f"  rank 0:{at(2)}\n  rank 1:{at(2)}\n"
    assert re.search(f"the ranks' data differ: .*gestalt.tensor.*\n{places}", done.stderr)


def test_seeds_data_and_gradients_that_differ_but_may(run):
    done = run(
        "for _ in range(3):",
        "    mine = flow.tensor([rank + 1.0] * 2, placement=everywhere, sbp=S)",
        "    assert mine.sum().item() == 3",
        "def copies(seed):",
        "    flow.manual_seed(seed)",
        "    return flow.randn(3, placement=everywhere, sbp=B).to_local().tolist()",
        "assert copies(7 + rank) == copies(7)",
        "(w.to_local(grad_sbp=P) * mine.to_local()).sum().backward()",
        "assert w.grad.to_local().tolist() == [3] * 4",
        "try: (w.to_local() * mine.to_local()).sum().backward()",
        "except flow.Error as error: print(error)",
        succeeds=True,
    )
    assert done.stderr.count("UserWarning: the ranks' data differ") == 1
    assert re.search(f"rank 1:{at(2)}", done.stderr)
    assert done.stdout.count("give Tensor.to_local a grad_sbp of sbp.partial_sum") == 2


def test_a_captured_lookup_is_never_routed_and_a_bad_id_ends_the_job(run):
    done = run(
        "table = flow.nn.Parameter(flow.ones(6, 16, placement=everywhere, sbp=S))",
        "ids = flow.tensor([0, 5, 2, 3], placement=everywhere, sbp=S)",
        "step = flow.capture(lambda: flow.nn.functional.embedding(ids, table))",
        "with flow.comm.trace() as seen: step(), step(), step()",
        "assert list(seen) == ['all_gather'], seen",
        "with flow.comm.trace() as seen: rows = flow.nn.functional.embedding(ids, table)",
        "assert list(seen) == ['all_to_all'] and rows.sbp == (S,), seen",
        "flow.nn.functional.embedding(ids + 1, table)",
    )
    assert "index 6 is out of range for a dimension of size 6" in done.stderr, done.stderr
