import pytest

from hls_models import Record
from hls_models.evaluation.error_analysis import classify_errors
from hls_models.evaluation.metrics import compare_records


@pytest.mark.parametrize(
    ("truth", "predicted", "expected"),
    [
        ([("a", 0, 100)], [("a", 5, 100)], []),
        ([("a", 0, 100)], [], ["missed"]),
        ([], [("a", 0, 100)], ["false"]),
        ([("a", 0, 100)], [("a", 0, 40), ("a", 60, 100)], ["split"]),
        ([("a", 0, 100)], [("a", 0, 70), ("a", 80, 100)], ["split"]),
        ([("a", 0, 40), ("a", 60, 100)], [("a", 0, 100)], ["merged"]),
        ([("a", 0, 100)], [("b", 10, 100)], ["wrong class"]),
        ([("a", 0, 100)], [("a", 0, 70), ("b", 70, 100)], ["wrong class"]),
        ([("a", 0, 100)], [("a", 70, 170)], ["missed", "false"]),
    ],
)
def test_classify_errors_returns_the_error_types(truth, predicted, expected):
    comparison = compare_records([Record(*row) for row in predicted], [Record(*row) for row in truth], "ann", 1)
    assert [error.kind for error in classify_errors(comparison)] == expected
