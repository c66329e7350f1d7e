"""Two ways to keep your own loop: let ptiming take steps in it, or time your own blocks."""

import random

import torch

import ptiming

a, b, v = torch.randn(128, 128), torch.randn(128, 128), torch.randn(128)


def matrices_first():
    return (a @ b) @ v


def vector_first():
    return a @ (b @ v)


# ptiming chooses the order and when to stop. Between steps, the process is yours.
experiment = ptiming.Experiment(matrices_first, vector_first, budget=1)
while not experiment.done:
    experiment.step()
print(experiment.result())

# You choose everything. The report says what your order of the samples allows.
recorder = ptiming.Recorder()
for _ in range(300):
    for side in random.sample([matrices_first, vector_first], 2):
        side()  # So that the sample does not pay for the switch.
        with recorder.sample(side.__name__):
            side()
print(recorder.compare("matrices_first", "vector_first"))
