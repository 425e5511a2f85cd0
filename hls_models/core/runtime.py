"""The device and precision of inference."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, get_args

from hls_models.core.errors import ModelError

if TYPE_CHECKING:
    import torch

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32"]


@dataclass(frozen=True)
class Runtime:
    """A resolved device and precision."""

    device: Literal["cpu", "cuda"] = "cpu"
    precision: Literal["float32", "bfloat16", "float16"] = "float32"

    @classmethod
    def choose(cls, device: Device = "auto", precision: Precision = "auto") -> Self:
        """Resolve `auto` to CUDA if PyTorch supports the GPU, and to reduced precision if the hardware has it."""
        import torch

        for name, value, options in (
            ("device", device, get_args(Device)),
            ("precision", precision, get_args(Precision)),
        ):
            if value not in options:
                raise ModelError(f"{name}={value!r} is invalid; expected one of {', '.join(options)}.")
        if device != "cpu" and torch.cuda.is_available():
            incompatibility = _describe_gpu_incompatibility()
            if not incompatibility:
                return cls("cuda", "float16" if precision == "auto" else "float32")
            if device == "cuda":
                raise ModelError(f"{incompatibility} Use device='cpu' or a build that supports this GPU.")
            warnings.warn(f"{incompatibility} Using the CPU.", RuntimeWarning, stacklevel=2)
        elif device == "cuda":
            raise ModelError("device='cuda', but PyTorch finds no CUDA device. Use device='cpu' or a CUDA build.")
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        return cls("cpu", "bfloat16" if precision == "auto" and has_bfloat16 else "float32")

    @property
    def dtype(self) -> "torch.dtype":
        import torch

        return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[self.precision]

    @contextmanager
    def inference_mode(self) -> Iterator[None]:
        """Disable autograd, and on CUDA disable TF32, to which cuDNN rounds float32 inputs by default."""
        import torch

        with torch.inference_mode(), ExitStack() as exit_stack:
            if self.device == "cuda":
                # `cudnn.flags` reads the legacy `allow_tf32`, which raises if a caller has set `fp32_precision`.
                for name in ("conv", "rnn"):
                    operation = getattr(torch.backends.cudnn, name)
                    exit_stack.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
                    operation.fp32_precision = "ieee"
            yield


def _describe_gpu_incompatibility() -> str | None:
    """Return a message if PyTorch has no kernels for the GPU, which `torch.cuda.is_available` does not check."""
    import torch

    capability = torch.cuda.get_device_capability()
    architectures = ", ".join(torch.cuda.get_arch_list())
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", architectures)  # Empty for ROCm.
    # A binary (`sm`) runs on later minor versions. PTX (`compute`) also runs on later major versions.
    if not targets or any(
        (int(major), int(minor)) <= capability and (code_type == "compute" or int(major) == capability[0])
        for code_type, major, minor in targets
    ):
        return None
    return f"The GPU has compute capability {capability[0]}.{capability[1]}, but PyTorch was built for {architectures}."
