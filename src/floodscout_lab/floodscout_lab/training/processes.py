"""The processes that `torchrun` started, on one machine or several. Without it there is one."""

import atexit
import os

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from ttr_segmentation.hardware import choose_device


class ProcessGroup:
    def __init__(self) -> None:
        self.device, self.rank, self.size = choose_device(), 0, 1
        if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
            if self.device.type == "cuda":
                self.device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
                torch.cuda.set_device(self.device)
            if not distributed.is_initialized():
                distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")
                atexit.register(distributed.destroy_process_group)
            self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def sharing(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the processes."""
        if self.size == 1:
            return network
        return DistributedDataParallel(network, find_unused_parameters=True)

    def agrees_on(self, number: int) -> bool:
        """Whether every process gave this number. All of them must call it."""
        ends = torch.tensor([number, -number], device=self.device)
        if self.size > 1:
            distributed.all_reduce(ends, distributed.ReduceOp.MAX)
        return bool(ends.sum() == 0)
