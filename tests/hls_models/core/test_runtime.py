import pytest
import torch

from hls_models import ModelError, Runtime
from tests.support.models import requires_cuda

BUILD_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


def mock_gpu(monkeypatch, capability, architectures=BUILD_ARCHITECTURES):
    """Simulate a GPU with the compute `capability`, or no GPU if it is None."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)


@pytest.mark.parametrize(
    ("has_gpu", "has_bfloat16", "options", "expected"),
    [
        (True, False, ("auto", "auto"), Runtime("cuda", "float16")),
        (True, False, ("auto", "float32"), Runtime("cuda", "float32")),
        (True, True, ("cpu", "auto"), Runtime("cpu", "bfloat16")),
        (False, True, ("auto", "float32"), Runtime("cpu", "float32")),
        (False, False, ("auto", "auto"), Runtime("cpu", "float32")),
    ],
)
def test_choose_reduces_precision_only_when_supported_natively(monkeypatch, has_gpu, has_bfloat16, options, expected):
    mock_gpu(monkeypatch, (9, 0) if has_gpu else None)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})
    assert Runtime.choose(*options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("gpu", "auto"), "device='gpu'.*auto, cpu, cuda"),
        (("cuda:0", "auto"), "device='cuda:0'"),
        (("cpu", "half"), "precision='half'.*auto, float32"),
    ],
)
def test_choose_raises_when_an_option_is_invalid(options, message):
    with pytest.raises(ModelError, match=message):
        Runtime.choose(*options)


@pytest.mark.parametrize(
    ("capability", "architectures"),
    [
        ((7, 5), BUILD_ARCHITECTURES),
        ((8, 9), BUILD_ARCHITECTURES),
        ((12, 1), BUILD_ARCHITECTURES),
        ((12, 0), ["sm_90", "compute_90"]),
        ((9, 4), ["gfx90a", "gfx942"]),
    ],
)
def test_choose_selects_the_gpu_when_build_has_compatible_kernels(monkeypatch, capability, architectures):
    mock_gpu(monkeypatch, capability, architectures)
    assert Runtime.choose().device == "cuda"


@pytest.mark.parametrize("capability", [(6, 1), (7, 0), (13, 0)])
def test_choose_warns_or_raises_when_build_has_no_kernels_for_the_gpu(monkeypatch, capability):
    mock_gpu(monkeypatch, capability)
    message = "compute capability {}.{}.*sm_75".format(*capability)
    with pytest.warns(RuntimeWarning, match=message):
        assert Runtime.choose().device == "cpu"
    with pytest.raises(ModelError, match=message):
        Runtime.choose("cuda")


def test_choose_selects_float32_when_cpu_is_not_x86(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "arm64"})
    assert Runtime.choose("cpu") == Runtime("cpu", "float32")


def test_choose_raises_when_requested_gpu_is_absent(monkeypatch):
    mock_gpu(monkeypatch, None)
    with pytest.raises(ModelError, match="no CUDA device"):
        Runtime.choose("cuda")


@requires_cuda
def test_choose_selects_cuda_by_default():
    assert Runtime.choose() == Runtime("cuda", "float16")


@pytest.fixture
def restore_conv_precision():
    """Restore the setting explicitly, because `monkeypatch` cannot undo this dynamic attribute."""
    original_precision = torch.backends.cudnn.conv.fp32_precision
    yield
    torch.backends.cudnn.conv.fp32_precision = original_precision


@pytest.mark.usefixtures("restore_conv_precision")
@pytest.mark.parametrize("conv_precision", ["tf32", "ieee"])
def test_inference_mode_disables_tf32_and_restores_the_callers_precision(conv_precision):
    operations = (torch.backends.cudnn.conv, torch.backends.cudnn.rnn)
    torch.backends.cudnn.conv.fp32_precision = conv_precision
    with Runtime("cuda").inference_mode():
        assert [operation.fp32_precision for operation in operations] == ["ieee", "ieee"]
    assert [operation.fp32_precision for operation in operations] == [conv_precision, "tf32"]


@requires_cuda
@pytest.mark.parametrize("layer_type", ["conv", "rnn"])
def test_inference_mode_has_float32_accuracy_on_cuda(layer_type):
    torch.manual_seed(0)
    layer = torch.nn.Conv1d(256, 256, 3) if layer_type == "conv" else torch.nn.LSTM(256, 256)
    inputs = torch.randn(8, 256, 256)
    expected = layer(inputs)[0].detach()
    layer.cuda()
    with Runtime("cuda").inference_mode():
        actual = layer(inputs.cuda())[0].cpu()
    torch.testing.assert_close(actual, expected, atol=5e-5, rtol=0)  # TF32 has errors above 1e-4.
