"""Callables whose true ratio is known, and the models that the benchmarks share."""

import hashlib
import timeit
from itertools import pairwise


def mlp():
    """A call of 0.1 to 0.2 ms through an eight-layer perceptron."""
    model, x = mlp_and_input()
    return lambda: model(x)


def mlp_and_input():
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = [layer for _ in range(8) for layer in (nn.Linear(64, 64), nn.ReLU())]
    model = nn.Sequential(*layers).eval().requires_grad_(False)
    return model, torch.randn(16, 64)


def hashers(ratio, seconds=1e-4):
    """Two calls of about `seconds`, of which the first hashes `ratio` times the bytes."""
    probe = bytes(1 << 20)
    per_byte = min(timeit.repeat(lambda: hashlib.sha256(probe), number=1, repeat=20)) / len(probe)
    # Whole SHA-256 blocks, in hundreds, so that 1% more bytes are exactly 1% more blocks.
    size = max(1, round(seconds / per_byte / 6400)) * 6400
    data = memoryview(b"\x01" * round(size * max(ratio, 1)))

    def hasher(view):
        def call():
            hashlib.sha256(view)

        return call

    return hasher(data[: round(size * ratio)]), hasher(data[:size])


def alexnet():
    """AlexNet as torchvision has it, and one image."""
    import torch
    from torch import nn

    def convolve(inputs, outputs, size, stride=1, padding=1, pool=False):
        layers = [nn.Conv2d(inputs, outputs, size, stride, padding), nn.ReLU(inplace=True)]
        return [*layers, nn.MaxPool2d(3, 2)] if pool else layers

    torch.manual_seed(0)
    hidden = [
        layer
        for inputs, outputs in pairwise([256 * 6 * 6, 4096, 4096])
        for layer in (nn.Dropout(), nn.Linear(inputs, outputs), nn.ReLU(inplace=True))
    ]
    model = nn.Sequential(
        *convolve(3, 64, 11, stride=4, padding=2, pool=True),
        *convolve(64, 192, 5, padding=2, pool=True),
        *convolve(192, 384, 3),
        *convolve(384, 256, 3),
        *convolve(256, 256, 3, pool=True),
        nn.AdaptiveAvgPool2d(6),
        nn.Flatten(),
        *hidden,
        nn.Linear(4096, 1000),
    )
    return model.eval().requires_grad_(False), torch.randn(1, 3, 224, 224)
