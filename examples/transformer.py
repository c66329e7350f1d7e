"""Is a small transformer faster when compiled?

    ptiming compare examples/transformer.py:eager_and_compiled

The weights are random, so nothing is downloaded.
"""

import torch
from torch import nn
from torch.nn import functional

import ptiming

WIDTH, HEADS, LAYERS, VOCABULARY = 128, 4, 4, 256


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.project = nn.Linear(WIDTH, WIDTH)
        self.feed_norm = nn.RMSNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (3, HEADS, -1))
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        gate, value = self.up(self.feed_norm(x)).chunk(2, dim=-1)
        return x + self.down(functional.silu(gate) * value)


def eager_and_compiled() -> tuple[nn.Module, object, tuple[torch.Tensor]]:
    model = nn.Sequential(
        nn.Embedding(VOCABULARY, WIDTH),
        *(Block() for _ in range(LAYERS)),
        nn.RMSNorm(WIDTH),
        nn.Linear(WIDTH, VOCABULARY),
    )
    model.eval().requires_grad_(False)
    tokens = torch.randint(VOCABULARY, (1, 64))
    return model, torch.compile(model), (tokens,)


if __name__ == "__main__":
    eager, compiled, args = eager_and_compiled()
    print(ptiming.compare(eager, compiled, args=args))
