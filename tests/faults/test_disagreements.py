"""With default settings, ranks that disagree end the job before any wrong number gets out."""

from watching import ON_GPU, REDUCTION, WITHOUT_NETWORK, JobTest, main, replayed

READ = r"all-reduce for gt_item: t \[\] f32 from P .*to B.*, among ranks 0, 1"
GRADIENT = r"all-reduce for backward: a leaf's gradient \[4, 4\] f32 from P to B, among ranks 0, 1"
GATHER = r"all-gather for \w+: a sharded parameter \[4, 4\] f32 from S\(0\) to B, among ranks 0, 1"
ALIKE = "The calls are alike, but their tensors were made by different"


class Disagreements(JobTest):
    def ends(self, job, *patterns):
        self.fails(job, *patterns)
        self.assertNotIn("wrong", job.output)
        self.assertEqual(job.messages.count("gestalt: the") + job.messages.count("disagree"), 1)

    def disagree(self, name, first, second, then="Every rank must make the same calls"):
        message = f"ranks 0 and 1 disagree.\n  rank 0: {first}\n  rank 1: {second}\n{then}"
        self.ends(self.run_job(name, 2), message)

    def test_a_read_on_one_rank(self):
        self.disagree("reads_alone", READ, "gt_finalize")

    def test_a_read_of_another_tensor_of_the_same_shape(self):
        self.disagree("reads_another_first", READ, READ, ALIKE)

    def test_a_rank_that_has_finished(self):
        self.disagree("returns_early", REDUCTION, "gt_finalize")

    def test_another_collective(self):
        self.disagree("other_collective", "all-reduce .* P to B.*", r"all-gather .* S\(0\) to B.*")

    def test_another_size(self):
        self.disagree("other_size", REDUCTION, r"all-reduce for relu: x \[500000\] f32 .*")

    def test_another_attribute(self):
        self.disagree("other_slice", "all-gather .*", "all-gather .*", ALIKE)

    def test_a_write_on_one_rank(self):
        self.disagree("other_write", READ, READ, ALIKE)

    def test_a_draw_on_one_rank(self):
        self.disagree("draws_once_more", READ, READ, ALIKE)

    def test_a_save_on_one_rank_writes_nothing(self):
        self.disagree("saves_a_file_alone", "gt_model_save", GRADIENT)
        self.disagree("saves_a_set_alone", "gt_model_save", GRADIENT)
        self.disagree("saves_another_tensor", "gt_save", "gt_save", ALIKE)
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_an_update_on_one_rank(self):
        self.disagree("skips_an_update", READ, READ, ALIKE)

    def test_buckets_of_different_gradients(self):
        counts = "Rank . sends . tensors in this call, and rank . sends"
        self.disagree("freezes_a_parameter", GRADIENT, GRADIENT, counts)

    def test_sharded_parameters_in_another_order(self):
        self.disagree("gathers_another_weight", ".*", ".*", ".*")

    def test_a_replay_on_one_rank(self):
        self.disagree("replays_alone", replayed(GRADIENT), "gt_finalize")

    def test_a_replay_on_another_input(self):
        call = replayed(GATHER) if ON_GPU else "reduce-scatter for backward.*"
        self.disagree("replays_on_other_input", call, call, ALIKE)

    def test_the_results_of_different_replays(self):
        self.disagree("reads_another_replay", READ, READ, ALIKE)

    def test_a_read_of_a_pipelines_loss_on_one_rank(self):
        job = self.run_job("reads_the_last_stage_alone", 4)
        self.ends(job, r"rank 0: exchange for to_global: .*\n  rank \d: gt_finalize\nEvery")

    def test_a_circle_of_waits_is_found_with_no_watchdog(self):
        job = self.run_command(self.command("waits_in_a_circle", 3, WITHOUT_NETWORK), 3)
        self.ends(
            job,
            "ranks 0, 1 and 2 disagree.\n  rank 0: .* among ranks 0, 1\n"
            "  rank 1: .* among ranks 1, 2\n  rank 2: .* among ranks 2, 0\nThey wait for each",
        )

    def test_a_rank_that_leaves_its_own_communicator(self):
        job = self.run_job("leaves_its_communicator", 3)
        self.ends(job, f"rank 0: {REDUCTION}\n  rank 1: gt_finalize\n")

    def test_broadcast_data_that_differ(self):
        differ = "the ranks' data differ: ranks {} gave gt_from_host different values for"
        self.ends(self.run_job("other_data", 2), differ.format("0 and 1") + r" \[1\] f32 B on")
        self.ends(self.run_job("other_data_on_a_mesh", 4), differ.format("2 and 3"))


if __name__ == "__main__":
    main()
