"""torchrun --nproc-per-node 2 examples/collectives.py: many small reductions against one large."""

import torch
import torch.distributed as dist

import ptiming

dist.init_process_group("gloo")
gradients = [torch.zeros(1000) for _ in range(8)]


def one_by_one():
    for gradient in gradients:
        dist.all_reduce(gradient)


def in_a_bucket():
    dist.all_reduce(torch.cat(gradients))


result = ptiming.compare(one_by_one, in_a_bucket, budget=2)  # On every rank.
if dist.get_rank() == 0:
    print(result)
dist.destroy_process_group()
