from pathlib import Path

import numpy as np
import polars as pl
import pytest

from data_contracts.errors import RefusedError
from data_contracts.gestures.sequences import SEQUENCE_CONTRACTS, read_sequences
from data_contracts.quality.contract import find_first_violation


@pytest.fixture
def table():
    """Build one valid sequence of 10 steps, in which `acc_x` equals the counter."""
    return pl.DataFrame({"sequence_counter": range(10), "acc_x": range(10)}).with_columns(
        subject=pl.lit("ann"), sequence_id=pl.lit("S1"), acc_y=0, acc_z=9.8, gyro_x=1, gyro_y=0, gyro_z=0
    )


def parse_sequences(table):
    table.write_csv("sequences.csv")
    return list(read_sequences(Path("sequences.csv")))


def test_read_sequences_sorts_rows_and_drops_duplicates(table):
    (sequence,) = parse_sequences(pl.concat([table.reverse(), table[:3]]))
    np.testing.assert_array_equal(sequence.signals["acc"][:, 0], range(10))
    assert find_first_violation(sequence.measures, SEQUENCE_CONTRACTS) is None


def test_read_sequences_omits_gyroscope_when_it_has_dropout(table):
    (sequence,) = parse_sequences(table.with_columns(gyro_x=pl.when(pl.col("sequence_counter") != 4).then(1)))
    assert list(sequence.signals) == ["acc"]
    assert find_first_violation(sequence.measures, SEQUENCE_CONTRACTS) is None


def test_read_sequences_rejects_incomplete_sensor_columns(table):
    with pytest.raises(RefusedError, match="Missing column gyro_y"):
        parse_sequences(table.drop("gyro_y"))


def test_read_sequences_does_not_quote_data_when_the_header_is_missing(table):
    table.write_csv("sequences.csv", include_header=False)
    with pytest.raises(RefusedError, match="No header row") as raised:
        list(read_sequences(Path("sequences.csv")))
    assert "ann" not in str(raised.value)
