"""A rank's share of its node, with the node's size and the launcher's variables made up."""

import os
from pathlib import Path

import pytest

from torchrecords._loading import cores
from torchrecords._platform import container_cores, cpu_quota

TORCHRUN = {"RANK": "0", "WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "8"}
WORLD = {"RANK": "0", "WORLD_SIZE": "16"}


@pytest.mark.parametrize(
    ("variables", "affinity", "container", "quota", "expected"),
    [
        ({}, 64, None, None, 64),
        (TORCHRUN, 64, None, None, 8),
        (TORCHRUN, 8, None, None, 8),  # Bound to its own share already.
        (TORCHRUN, 32, None, None, 8),  # Bound to a socket, with three others.
        (TORCHRUN, 16, 16, None, 2),
        (TORCHRUN, 64, None, 16, 2),
        (TORCHRUN, 64, None, 0.5, 1),
        ({}, 64, None, 2.5, 3),
        (WORLD, 64, None, None, 8),  # A launcher that does not say.
        (WORLD | {"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, 64, None, None, 64),
        ({"MPI_LOCALNRANKS": "4"}, 64, None, None, 16),
        (WORLD | {"SLURM_NTASKS_PER_NODE": "2"}, 64, None, None, 32),
        (WORLD | {"SLURM_TASKS_PER_NODE": "4(x3),2"}, 12, None, None, 12),
        (TORCHRUN | {"SLURM_NTASKS_PER_NODE": "1", "SLURM_CPUS_ON_NODE": "32"}, 32, None, None, 4),
        ({"SLURM_NTASKS_PER_NODE": "8"}, 64, None, None, 64),  # A batch script, without srun.
    ],
)
def test_a_ranks_share_of_64_cores(variables, affinity, container, quota, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(cores, "usable_cores", lambda: affinity)
    monkeypatch.setattr(cores, "container_cores", lambda: container)
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    assert cores.cores_of_rank() == expected


@pytest.mark.skipif(os.name != "posix", reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, (None, None)),
        (
            "0::/pod/job",
            {
                "pod/job/cpu.max": "max 100000",
                "pod/cpu.max": "250000 100000",
                "pod/job/cpuset.cpus.effective": "0-3,8,10-11",
            },
            (2.5, 7),
        ),
        (
            "4:cpu,cpuacct:/docker/1\n3:cpuset:/docker/1",
            {
                "cpu/cpu.cfs_quota_us": "400000",
                "cpu/cpu.cfs_period_us": "100000",
                "cpuset/cpuset.cpus": "0-15",
            },
            (4, 16),
        ),
        (
            "4:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
            (None, None),
        ),
    ],
)
def test_both_versions_of_cgroups_are_read(own, files, expected, monkeypatch):
    texts = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
    texts["/proc/self/cgroup"] = own

    def read_text(path):
        if str(path) not in texts:
            raise FileNotFoundError(path)
        return texts[str(path)] + "\n"

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", read_text)
        found = cpu_quota(), container_cores()
    assert found == expected
