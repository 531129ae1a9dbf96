"""One process a device: Detectron2's launcher on GPUs, and the same on gloo for CPUs, which its 0.6 release lacks."""

import socket
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist
from detectron2.engine import launch as launch_on_gpus
from detectron2.utils import comm

from aqfnet_d2.errors import InputError


@dataclass(frozen=True)
class Cluster:
    devices_per_machine: int = 1
    machines: int = 1
    machine_rank: int = 0
    url: str = "auto"


def launch(function: Callable[[], None], cluster: Cluster, on_gpu: bool) -> None:
    devices = cluster.devices_per_machine
    if devices < 0 or (on_gpu and devices > torch.cuda.device_count()):
        raise InputError(f"--num-gpus {devices}: this machine has {torch.cuda.device_count()}")
    if cluster.machines > 1 and cluster.url == "auto":
        raise InputError("several machines need --dist-url tcp://HOST:PORT")
    if devices * cluster.machines <= 1:
        function()
        return
    try:
        if on_gpu:
            launch_on_gpus(function, devices, cluster.machines, cluster.machine_rank, cluster.url)
        else:
            url = _free_local_url() if cluster.url == "auto" else cluster.url
            torch.multiprocessing.spawn(_run_on_gloo, (function, cluster, url), nprocs=devices)
    except torch.multiprocessing.ProcessRaisedException as error:
        # A child's exception arrives as the text of its traceback.
        _, found, message = str(error).rpartition(f"{InputError.__module__}.{InputError.__name__}: ")
        if found:
            raise InputError(message.strip()) from None
        raise


def _free_local_url() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _run_on_gloo(local_rank: int, function: Callable[[], None], cluster: Cluster, url: str) -> None:
    devices = cluster.devices_per_machine
    rank = cluster.machine_rank * devices + local_rank
    dist.init_process_group("gloo", url, world_size=devices * cluster.machines, rank=rank)
    comm._LOCAL_PROCESS_GROUP, _ = dist.new_subgroups(devices)
    torch.set_num_threads(max(1, torch.get_num_threads() // devices))
    function()
    dist.barrier()
    dist.destroy_process_group()
