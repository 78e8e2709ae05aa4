"""Jobs in which a rank dies or stalls end, name the cause, and leave no process behind."""

import itertools
import random
import socket
import struct
import time
from pathlib import Path

from processes import HUNG_SECONDS
from watching import (
    DEVICE,
    LAUNCHER,
    PROGRAM,
    REDUCTION,
    TIMEOUT,
    WITHOUT_NETWORK,
    JobTest,
    main,
    needs_gpu,
    needs_no_gpu,
    replayed,
)

RANK_0_WAITS = f"rank 0('s GPU)? has waited .* s in: {REDUCTION}"
# It hides its command's end from the launcher.
OUTLIVING_SHELL = ["sh", "-c", f'"$@"; exec sleep {2 * HUNG_SECONDS}', "sh"]


def loopback_udp_ports(process):
    """Those of the process's own sockets."""
    files = {str(link.readlink()) for link in Path(f"/proc/{process}/fd").iterdir()}
    rows = [line.split() for line in Path(f"/proc/{process}/net/udp").read_text().splitlines()[1:]]
    own = [row[1].split(":") for row in rows if f"socket:[{row[9]}]" in files]
    return [int(port, 16) for address, port in own if address == "0100007F"]


class Faults(JobTest):
    def test_a_healthy_job_passes_every_check(self):
        job = self.run_job("healthy", 3, CHECK="ranks,finite", TIMEOUT="100")
        self.assertEqual(job.returncode, 0, job.messages)
        self.assertIn("4 16", job.output.splitlines())
        self.assertIn("replayed 16", job.output.splitlines())

    @needs_gpu
    def test_long_work_before_a_collective_is_not_a_wait(self):
        job = self.run_job("works_long", 2, TIMEOUT=TIMEOUT)
        self.assertEqual(job.returncode, 0, job.messages)

    def test_the_launcher_names_a_killed_rank(self):
        self.fails(self.run_job("killed", 2, TIMEOUT="100"), r"rank 1\b.*signal 9")

    @needs_gpu
    def test_nccl_reports_a_death_that_the_launcher_misses(self):
        # Only a network connection shows that its other end has gone.
        sockets = ["env", "NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1", "NCCL_NET=Socket"]
        command = [*sockets, PROGRAM, DEVICE, "killed"]
        unseen = [LAUNCHER[1], "1", *OUTLIVING_SHELL, *command]
        job = self.run_command([*LAUNCHER, "1", *command, ":", *unseen], 2)
        self.fails(job, r"gestalt: NCCL failed during a collective: .*\s*\(rank 0 of 2\)")

    @needs_gpu
    def test_a_kernel_that_faults_is_reported_with_its_rank(self):
        self.fails(
            self.run_job("reads_freed_memory", 2),
            r"gestalt: (CUDA|NCCL) failed .*illegal memory access.*\s*\(rank 1 of 2\)",
        )

    @needs_gpu
    def test_a_rank_that_misses_the_first_collective_is_named(self):
        job = self.run_job("never_connects", 2, TIMEOUT=TIMEOUT)
        self.fails(job, RANK_0_WAITS, "rank 1 has been busy", "Rank 1 never arrived")

    @needs_gpu
    def test_a_rank_that_misses_a_replay_is_named(self):
        job = self.run_job("misses_replay", 2, TIMEOUT=TIMEOUT)
        waits = f"rank 0 has waited .* s in: {replayed(REDUCTION)}"
        self.fails(job, waits, "rank 1 has been busy", "Rank 1 never arrived")

    def test_a_stopped_rank_is_named(self):
        job = self.run_job("stopped", 2, TIMEOUT=TIMEOUT)
        self.fails(job, RANK_0_WAITS, "rank 1 does not answer")

    @needs_no_gpu
    def test_a_rank_that_never_arrives_is_named_and_ended(self):
        """The launcher sees only the exit of rank 1, so that must come from the watchdog."""
        job = [PROGRAM, DEVICE, "stuck"]
        unseen = [LAUNCHER[1], "1", *OUTLIVING_SHELL, *job]
        command = [LAUNCHER[0], *unseen, ":", LAUNCHER[1], "1", *job, ":", *unseen]
        self.fails(
            self.run_command(command, 3, TIMEOUT="2"),
            "longer than GESTALT_TIMEOUT, 2 s",
            "rank 0 has waited .* s in: gt_barrier",
            "rank 1 has been busy for .* s since: ",
            "rank 2 has waited .* s in: gt_barrier",
            r"\nRank 2 waits for rank 1.\nRank 1 never arrived.\nIf",
        )

    @needs_no_gpu
    def test_a_rank_that_is_held_up_is_told_from_its_cause(self):
        self.fails(
            self.run_job("holds_up_a_neighbour", 3, TIMEOUT="3"),
            r"Rank 1 never arrived\.\n",
            "rank 2 has waited .* among ranks 1, 2",
            "Rank 0 waits for rank 2.\nRank 2 waits for rank 1.",
        )

    @needs_no_gpu
    def test_the_launcher_names_a_rank_that_exits_without_finalizing(self):
        self.fails(self.run_job("exits_early", 2), r"(?is)rank 1\b.*without calling .?finalize")

    @needs_no_gpu
    def test_a_job_runs_and_times_out_where_no_port_can_be_opened(self):
        self.let_in(self.start_waiting(WITHOUT_NETWORK))
        job = self.run_command(self.command("stuck", 2, WITHOUT_NETWORK), 2, TIMEOUT="1")
        self.fails(job, "rank 1 does not answer.*\nRank 0 waits for rank 1.")

    @needs_no_gpu
    def test_the_watchdog_ignores_what_its_job_did_not_send(self):
        """Each datagram begins as the job's own do, with a key, a rank and a kind."""
        job = self.start_waiting(TIMEOUT="100")
        (port,) = loopback_udp_ports(job.processes()[0])
        keys = 0, random.Random(0).getrandbits(64)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stranger:
            for size in range(0, 2048, 8):
                for key, kind in itertools.product(keys, range(4)):
                    datagram = struct.pack("Qii", key, 1, kind).ljust(size, b"\0")[:size]
                    stranger.sendto(datagram, ("127.0.0.1", port))
                time.sleep(0.001)
        self.let_in(job)
        self.assertEqual(job.messages, "")

    def test_copies_that_differ_are_found_if_rank_0_asks(self):
        each = [PROGRAM, DEVICE, "other_values"]
        first = [*LAUNCHER, "1", "env", "GESTALT_CHECK=ranks", *each]
        job = self.run_command([*first, ":", LAUNCHER[1], "1", *each], 2)
        self.fails(job, r"ranks 0 and 1 hold different values in neg: x \[4\] f32 B")

    def test_the_first_op_that_is_not_finite_is_named(self):
        job = self.run_job("makes_nan", 2, CHECK="finite")
        self.fails(job, r"sqrt: .* a NaN .*\[2\] f32 S\(0\). Its inputs were finite \(rank 1 of 2")
        self.fails(self.run_job("overflows", 1, CHECK="finite"), r"exp: .* an infinity .* f16")
        self.assertEqual(self.run_job("overflows", 1).returncode, 0)

    @needs_no_gpu
    def test_bad_settings_are_refused(self):
        self.fails(self.run_job("healthy", 1, CHECK="rank"), 'GESTALT_CHECK is "rank", but')
        for text in ("5s", "-1", "nan"):
            self.fails(self.run_job("healthy", 1, TIMEOUT=text), f'GESTALT_TIMEOUT is "{text}"')


if __name__ == "__main__":
    main()
