"""What runs in a model's own process. Only this and `models` import torch."""
