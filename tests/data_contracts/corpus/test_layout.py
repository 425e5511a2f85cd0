from pathlib import Path

import pytest

from data_contracts.corpus.layout import open_corpus
from data_contracts.errors import OptionError, TableFormatError
from data_contracts.timing.timezones import Zones
from tests.support.device_exports import write_files

HEADER = "user_id,category,start,end\n"
MINIMAL_CORPUS = {"train/ann.csv": "", "dev/bob.csv": "", "annotations.csv": f"{HEADER}ann,run,1,9"}
HLS_HAR_CORPUS = {
    "signals/train/H1.txt": "",
    "signals/internal_eval/H2.txt": "",
    "signals/external_test/H3.txt": "",
    "annotations/train_annotations.csv": f"{HEADER}H1,羽毛球,1,9",
    "annotations/internal_eval_annotations.csv": HEADER,
    "annotations/external_test_annotations.csv": f"{HEADER}H3,跳绳,1,9",
}


def create_corpus(contents, without=None):
    write_files("corpus", {path: text for path, text in contents.items() if path != without})
    return open_corpus(Path("corpus"), (), Zones())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "annotations.csv",
            f"{HEADER}ann,run,1,9\nbob,run,1,9\nann,walk,8,12",
            "row 4: the interval overlaps that of .* row 2",
        ),
        ("annotations.csv", f"{HEADER}zoe,run,1,9", "row 2: the corpus has no recording named 'zoe'"),
        ("recordings.csv", "user_id,subject\nann,P1\nbob,P1\n", "row 3: the subject P1 is in two splits"),
    ],
)
def test_open_corpus_reports_inconsistent_row(name, text, message):
    with pytest.raises(TableFormatError, match=message):
        create_corpus(MINIMAL_CORPUS | {name: text})


def test_open_corpus_accepts_hls_har_layout():
    corpus = create_corpus(HLS_HAR_CORPUS)
    assert {entry.user_id: entry.split for entry in corpus.entries} == {"H1": "train", "H2": "dev", "H3": "test"}
    assert [annotation.category for annotation in corpus.annotations] == ["badminton", "rope_skipping"]


def test_open_corpus_rejects_annotation_when_recording_is_in_another_split():
    with pytest.raises(TableFormatError, match="row 2: the split is external_test"):
        create_corpus(HLS_HAR_CORPUS | {"signals/train/H3.txt": ""}, without="signals/external_test/H3.txt")


def test_open_corpus_rejects_split_without_annotation_file():
    with pytest.raises(TableFormatError, match="has no train_annotations"):
        create_corpus(HLS_HAR_CORPUS, without="annotations/train_annotations.csv")


def test_open_corpus_reports_file_when_its_name_has_no_user_id():
    with pytest.raises(TableFormatError, match=r"train/ \(1\)\.csv has no user_id"):
        create_corpus(MINIMAL_CORPUS | {"train/ (1).csv": ""})


def test_open_corpus_accepts_no_annotations_unless_a_file_looks_misnamed():
    assert create_corpus(MINIMAL_CORPUS, without="annotations.csv").annotations == []
    with pytest.raises(TableFormatError, match=r"but it has Anotation\.csv"):
        create_corpus({"Anotation.csv": HEADER})


def test_open_corpus_names_an_unknown_metadata_key():
    with pytest.raises(OptionError, match=r"corpus\.toml is not valid\. unannotated: "):
        create_corpus({**MINIMAL_CORPUS, "corpus.toml": 'unannotated = ["walking"]'})
