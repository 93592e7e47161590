"""Programs under mpirun, on loopback or in network namespaces of their own."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from conftest import Program

# Open MPI keeps much until the end, and probing for fabrics that are not there takes most of its start.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "OMPI_MCA_odls_base_sigkill_timeout": 0,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":detect_leaks=0",
}


class Ranks(Program):
    """A program on `count` ranks. `flags` follow its arguments, and `launch` are mpirun's."""

    def __init__(self, program, count=2, flags=("--distributed",), launch=(), env=None, within=()):
        self.program, self.flags, self.env = os.fspath(program), flags, ENVIRONMENT | (env or {})
        first, *self.launch = *within, "mpirun", *launch, "-n", count
        super().__init__(Path(shutil.which(first) or first))

    def start(self, *arguments, env=None, **options):
        words = *self.launch, self.program, *arguments, *self.flags
        return super().start(*words, env=self.env | (env or {}), **options)

    def refuses(self, *arguments, status=1, **options):
        """Gives Inlay's messages, without mpirun's."""
        result = self.run(*arguments, **options)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        return "\n".join(re.findall("^inlay: .*", result.stderr, re.MULTILINE))


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            yield child
            yield from descendants(child)


def rank_ids(process):
    """The process id of each rank."""
    found = {}
    for pid in descendants(process.pid):
        if rank := re.search(rb"\0OMPI_COMM_WORLD_RANK=(\d+)", Path(f"/proc/{pid}/environ").read_bytes()):
            found[int(rank[1])] = pid
    return [found[rank] for rank in sorted(found)]


def end(process):
    """Leaves none of its ranks behind."""
    if process.poll() is None:
        for pid in list(descendants(process.pid)):
            os.kill(pid, signal.SIGKILL)
        process.kill()
    process.communicate()


def processor_seconds(pid):
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


class Machines:
    """Two network namespaces with host names of their own, joined only by a veth pair. They last as long as it does."""

    ADDRESSES = "10.77.0.1", "10.77.0.2"

    def __init__(self, folder):
        self.holders = [self.hold("unshare", "--user", "--map-root-user", "--net", "--uts")]
        self.holders.append(self.hold(*self.within(0), "unshare", "--net", "--uts"))
        self.shell(0, f"ip link add wire type veth peer name wire netns {self.holders[1].pid}")
        for i, address in enumerate(self.ADDRESSES):
            self.shell(i, f"hostname machine{i} && ip address add {address}/24 dev wire")
            self.shell(i, "ip link set lo up && ip link set wire up")
        # It stands in for ssh.
        self.agent = folder / "agent"
        self.agent.write_text(f'#!/bin/sh\nshift\nexec nsenter --target {self.holders[1].pid} --net --uts sh -c "$*"\n')
        self.agent.chmod(0o755)

    @staticmethod
    def hold(*command):
        holder = subprocess.Popen([*command, "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout.readline(), "this machine does not allow network namespaces"
        return holder

    def within(self, i):
        return "nsenter", "--target", str(self.holders[i].pid), "--user", "--preserve-credentials", "--net", "--uts"

    def shell(self, i, command):
        subprocess.run([*self.within(i), "sh", "-c", f"PATH=$PATH:/usr/sbin; {command}"], check=True)

    def ranks(self, program, **options):
        env = {"OMPI_MCA_btl_tcp_if_include": "wire", "OMPI_MCA_oob_tcp_if_include": "wire"}
        launch = "--mca", "plm_rsh_agent", self.agent, "-H", ",".join(self.ADDRESSES)
        return Ranks(program, launch=launch, env=env, within=self.within(0), **options)

    def bytes_moved(self):
        fields = re.search(r"wire:(.*)", Path(f"/proc/{self.holders[0].pid}/net/dev").read_text())[1].split()
        return int(fields[0]) + int(fields[8])

    def close(self):
        for holder in self.holders:
            holder.communicate()
