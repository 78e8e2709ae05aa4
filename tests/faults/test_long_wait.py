"""With default settings, a wait of a minute is reported once, and the job goes on."""

import time

from processes import wait_until
from watching import REDUCTION, JobTest, main


class LongWait(JobTest):
    def test_a_wait_of_a_minute_is_reported(self):
        job = self.start_waiting()
        start = time.monotonic()
        wait_until(lambda: job.messages or job.poll() is not None, "no report came")
        self.assertGreater(time.monotonic() - start, 50)
        time.sleep(1)
        self.let_in(job)
        self.assertRegex(
            job.messages,
            r"\Agestalt: rank 0 has waited 6\d s, and goes on waiting.\n"
            f"  rank 0 has waited .* s in: {REDUCTION}\n"
            "  rank 1 has been busy for .* s since: gt_barrier\n"
            "Rank 0 waits for rank 1.\nRank 1 has not arrived yet.\n"
            r"To end .* GESTALT_TIMEOUT .*\n\Z",
        )


if __name__ == "__main__":
    main()
