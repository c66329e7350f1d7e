"""Tensors into NumPy arrays and back, without a temporary from malloc."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptiming._native import off_heap
from ptiming.torch_adapter.loaded import loaded_torch


def is_tensor(value: object) -> bool:
    torch = loaded_torch()
    return torch is not None and isinstance(value, torch.Tensor)


def awaits_grad(value: Any) -> bool:
    """Whether a backward pass would give it a gradient that it now lacks."""
    return is_tensor(value) and value.requires_grad and value.is_leaf and value.grad is None


def version_of(tensor: Any) -> int | None:
    """Rises with each change in place. Tensors made under inference_mode have none."""
    return None if tensor.is_inference() else int(tensor._version)


def address_of(tensor: Any) -> int:
    return int(tensor.data_ptr())


def dtype_name(tensor: Any) -> str:
    return "float32" if tensor.is_quantized else str(tensor.dtype).removeprefix("torch.")


def copy_to_array(tensor: Any) -> NDArray[Any]:
    """Tensor.numpy() would make the user's storage unresizable for good."""
    torch = loaded_torch()
    source = tensor.detach()
    if source.is_quantized:
        source = source.dequantize()
    elif source.layout != torch.strided:
        source = source.to_dense()
    # NumPy lacks bfloat16, float8 and complex32. These hold them exactly.
    wider = "complex64" if source.is_complex() else "float32"
    name = dtype_name(source)
    array = _empty(tuple(source.shape), name if hasattr(np, name) else wider)
    torch.from_numpy(array).copy_(source)
    return array


def overwrite(tensor: Any, array: NDArray[Any]) -> None:
    torch = loaded_torch()
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        tensor.copy_(torch.from_numpy(array))


@off_heap
def _empty(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    return np.empty(shape, dtype)
