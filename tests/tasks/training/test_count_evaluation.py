import json
from pathlib import Path

import pytest

from data_contracts.corpus.annotations import read_annotations
from data_contracts.errors import TableFormatError
from data_contracts.timing.timezones import Zones
from hls_models import Series
from hls_models.labelled import Labelled
from hls_models.simulation import simulate_motion
from tasks.training.count_evaluation import CountEvaluation
from tests.support.exports import write_corpus
from tests.support.motion import START_MS


def write_annotations(path, rows):
    """Write `rows` of (category, start_s, end_s, steps, repetitions) for the user `ann`."""
    lines = [
        f"ann,{category},{START_MS + 1000 * start_s},{START_MS + 1000 * end_s},{steps},{repetitions}"
        for category, start_s, end_s, steps, repetitions in rows
    ]
    path.write_text("\n".join(["user_id,category,start,end,steps,repetitions", *lines]), encoding="utf-8")
    return path


def evaluate_walk(directory, rows):
    """Score `rows` on a walk of 102 steps a minute, which has a gap from 30 to 40 s."""
    values = simulate_motion([("walking", 70)], seed=0)
    recording = Labelled("ann", "ann", [Series(values[:3000], START_MS), Series(values[4000:], START_MS + 40_000)], [])
    evaluation = CountEvaluation()
    evaluation.add_recording(recording, read_annotations(write_annotations(directory / "rows.csv", rows), Zones()))
    return evaluation.to_json()


def test_step_error_is_relative_to_the_annotation(tmp_path):
    scores = evaluate_walk(tmp_path, [("walking", 0, 70, "204.0", "")])
    assert list(scores) == ["steps"]
    assert scores["steps"]["mean_absolute_error_percent"] == pytest.approx(50, abs=4)
    assert scores["steps"]["false_steps_per_hour"] is None


def test_false_steps_are_per_hour_with_samples(tmp_path):
    scores = evaluate_walk(tmp_path, [("sitting", 0, 70, 0, "")])
    assert scores["steps"]["false_steps_per_hour"] == pytest.approx(102 * 60, rel=0.07)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("walking", 0, 20, "-3", ""), "row 2: steps is '-3'"),
        (("walking", 0, 20, "1.000", ""), "steps is '1.000'"),
        (("squat", 0, 20, "", "2.5"), "repetitions is '2.5'"),
        (("walking", 32, 38, 10, ""), "no sample"),
    ],
)
def test_invalid_count_raises_with_its_row(tmp_path, row, message):
    with pytest.raises(TableFormatError, match=message):
        evaluate_walk(tmp_path, [row])


def test_evaluate_prints_counts_of_all_classes(cli):
    write_corpus("corpus", {"ann": "test"})
    rows = [("sitting", 0, 18, 0, ""), ("walking", 20, 60, 68, ""), ("running", 85, 130, "", 5)]
    write_annotations(Path("corpus/annotations.csv"), rows)
    command = ("evaluate", "corpus", "--split", "test", "--classes", "walking")
    scores = json.loads(cli(*command, "--json").out)
    assert scores["steps"]["mean_absolute_error_percent"] < 8
    assert scores["steps"]["false_steps_per_hour"] == 0
    assert (scores["repetitions"]["sets"], scores["repetitions"]["within_one"]) == (1, 0)
    assert "Repetitions     0.0% of 1 sets within one" in cli(*command).out
