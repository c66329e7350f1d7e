"""Every variant on torchvision's ResNet-18 and on a Hugging Face DistilBERT, with random weights.

It needs torchvision, transformers and torchao, and shows what runs and is right, not what is fast.
"""

import torch

import ptiming

INFERENCE = [
    *("nothing", "eager", "aot_eager", "inductor", "reduce-overhead", "max-autotune", "freezing"),
    *("cpp-wrapper", "fullgraph", "dynamic", "dynamic-batch", "run-only", "eager-on-recompile"),
    *("skip-guards", "export", "aot-inductor", "nativert", "aot-compile", "precompile"),
    *("jit-trace", "int8-weight-only", "int8-dynamic", "int4-weight-only"),
]
TRAINING = ["nothing", "aot_eager", "inductor", "compiled-autograd", "export", "jit-trace"]


def resnet():
    import torchvision

    return torchvision.models.resnet18(), {"x": torch.randn(2, 3, 64, 64)}


def distilbert():
    import transformers

    config = transformers.DistilBertConfig(n_layers=2, dropout=0, attention_dropout=0)
    return transformers.DistilBertModel(config), {"input_ids": torch.randint(1000, (2, 32))}


def show(make):
    torch.manual_seed(0)
    model, inputs = make()
    for training, variants in (False, INFERENCE), (True, TRAINING):
        result = ptiming.compare_compile(
            model.train(training), kwargs=inputs, variants=variants, training=training, memory=True
        )
        print(f"{make.__name__}, {'training' if training else 'inference'}\n{result}\n", flush=True)


def main():
    for make in resnet, distilbert:
        show(make)
