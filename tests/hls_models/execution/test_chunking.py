import pytest
import torch

from hls_models import Runtime
from hls_models.execution.chunking import LazySeries, evaluate_chunks
from tests.support.models import requires_cuda


def build_series(max_row_count):
    def compute_rows(start_index, end_index):
        if end_index - start_index > max_row_count:
            raise torch.OutOfMemoryError
        return torch.arange(start_index, end_index, dtype=torch.float32)[:, None]

    return LazySeries(compute_rows, length=70, width=1, start_ms=0, step_ms=1000)


def test_evaluate_chunks_reduces_row_count_when_out_of_memory():
    (series,) = evaluate_chunks([build_series(max_row_count=5)], 32, Runtime())
    assert series.values[:, 0].tolist() == list(range(70))


def test_evaluate_chunks_raises_when_one_row_exceeds_memory():
    with pytest.raises(torch.OutOfMemoryError):
        evaluate_chunks([build_series(max_row_count=0)], 32, Runtime())


@requires_cuda
def test_evaluate_chunks_recovers_when_cuda_allocation_fails():
    oversized_byte_count = 2 * torch.cuda.get_device_properties(0).total_memory

    def compute_rows(start_index, end_index):
        torch.empty(oversized_byte_count if end_index - start_index > 5 else 1, dtype=torch.uint8, device="cuda")
        return torch.arange(start_index, end_index, dtype=torch.float32, device="cuda")[:, None]

    (series,) = evaluate_chunks([LazySeries(compute_rows, 70, 1, 0, 1000)], 32, Runtime("cuda"))
    assert series.values[:, 0].tolist() == list(range(70))
