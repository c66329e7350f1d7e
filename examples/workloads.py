"""Three questions for compare_compile: a method that calls the model, a training step, flags."""

import torch
from torch import nn

import ptiming

VOCABULARY, WINDOW = 256, 16


class Speaker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 32)
        self.head = nn.Sequential(
            nn.LayerNorm(32 * WINDOW), nn.GELU(), nn.Linear(32 * WINDOW, VOCABULARY)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.embed(tokens).flatten(1))

    @torch.no_grad()
    def generate(self, tokens: torch.Tensor, count: int) -> torch.Tensor:
        for _ in range(count):
            following = self(tokens[:, -WINDOW:].contiguous()).argmax(1, keepdim=True)
            tokens = torch.cat([tokens, following], dim=1)
        return tokens


model, tokens = Speaker(), torch.randint(VOCABULARY, (8, WINDOW))


def generating(model: Speaker):
    """Only the model's call is compiled. The loop round it stays Python, and is timed too."""
    return lambda tokens: model.generate(tokens, 20)


def training(model: Speaker):
    """Each side calls this with its own weights, and so gets its own optimizer."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step(tokens: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(tokens), tokens[:, 0])
        loss.backward()
        optimizer.step()
        return loss

    return step


print(ptiming.compare_compile(model, tokens, workload=generating, budget=3), end="\n\n")
ways = ["inductor", "compiled-autograd"]
print(
    ptiming.compare_compile(model, tokens, workload=training, variants=ways, budget=3), end="\n\n"
)

flags = {
    "dict tags": {"config": {"use_recursive_dict_tags_for_guards": True}},
    "runtime asserts": {"config": {"prefer_deferred_runtime_asserts_over_guards": True}},
}
print(ptiming.compare_compile(model, tokens, baseline="inductor", variants=flags, budget=3))
