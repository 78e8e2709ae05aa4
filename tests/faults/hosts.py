"""Two hosts on one machine: network namespaces, joined by one wire and to nothing else."""

import atexit
import contextlib
import os
import shlex
import signal
import subprocess

from processes import is_alive, wait_until

ADDRESSES = {"first": "192.0.2.1", "second": "192.0.2.2"}


def ip(*arguments):
    return subprocess.run(["ip", *arguments], capture_output=True, text=True, check=True).stdout


class Hosts(contextlib.ExitStack):
    """Leaving it ends every process on the hosts, and removes them."""

    def __init__(self, scratch):
        super().__init__()
        self.spaces = {host: f"gestalt-test-{os.getpid()}-{host}" for host in ADDRESSES}
        self.scratch = scratch
        self.login = scratch / "login"

    def create(self):
        # unittest skips its clean-ups when it is interrupted, or cannot print.
        atexit.register(self.close)
        for host, space in self.spaces.items():
            ip("netns", "add", space)
            self.callback(self.remove, host)
        first, second = self.spaces.values()
        ip("-n", first, *f"link add wire type veth peer name wire netns {second}".split())
        for host, space in self.spaces.items():
            ip("-n", space, "address", "add", f"{ADDRESSES[host]}/24", "dev", "wire")
            ip("-n", space, "link", "set", "wire", "up")
            ip("-n", space, "link", "set", "lo", "up")
        subprocess.run(self.command("first", "true"), capture_output=True, check=True)
        # It stands in for ssh, so a signal to it does not reach what it started.
        shell = shlex.join(self.command("second", "setsid", "--fork", "--wait", "sh", "-c"))
        self.login.write_text(f'#!/bin/sh\nshift\nexec {shell} "$*"\n')
        self.login.chmod(0o700)

    def command(self, host, *words):
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host]
        return ["ip", "netns", "exec", self.spaces[host], *named, *map(str, words)]

    def mpirun(self, program, ranks_each, *words):
        settings = {
            "plm_rsh_agent": self.login,
            "btl": "self,vader,tcp",
            # A job that is killed leaves these behind.
            "orte_tmpdir_base": self.scratch,
            "btl_vader_backing_directory": self.scratch,
        }
        options = [word for setting in settings.items() for word in ("--mca", *setting)]
        slots = ",".join(f"{address}:{ranks_each}" for address in ADDRESSES.values())
        return self.command("first", program, *options, "--host", slots, *words)

    def cut_wire(self):
        ip("-n", self.spaces["second"], "link", "set", "wire", "down")

    def processes(self, host):
        return list(filter(is_alive, map(int, ip("netns", "pids", self.spaces[host]).split())))

    def remove(self, host):
        def are_gone():
            left = self.processes(host)
            for process in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            return not left

        try:
            wait_until(are_gone, f"a process on {host} cannot be killed")
        finally:
            ip("netns", "delete", self.spaces[host])
