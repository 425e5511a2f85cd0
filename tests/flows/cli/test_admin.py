import unicodedata

import pytest

from tests.support.exports import build_huawei_export

pytestmark = pytest.mark.usefixtures("skip_derived_outputs")


def test_forget_names_the_similar_ids_that_it_does_not_erase(pipeline, cli):
    for seed, name in enumerate(["zelda", "zelda(1)", "Zelda", "zelda2"]):
        pipeline.write_source_file(f"{name}.txt", build_huawei_export(seed=seed))
    pipeline.write_source_file("zelda - Copy.txt", b"")
    pipeline.run_nightly()
    for arguments, expected_status in ((["zelda"], 2), (["zelda", "--yes"], 0)):
        result = cli("forget", *arguments)
        assert result.status == expected_status
        assert "are not erased: 'Zelda', 'zelda - Copy', 'zelda(1)'." in result.err
    assert set(pipeline.read_table("recordings")["user_id"]) == {"zelda(1)", "Zelda", "zelda2"}
    result = cli("forget", "zelda02", "--yes")
    assert result.status == 2
    assert "are not erased: 'zelda2'." in result.err


def test_forget_erases_the_user_when_the_id_is_decomposed(pipeline, cli):
    pipeline.write_source_file("Zoë.txt", build_huawei_export())
    pipeline.run_nightly()
    result = cli("forget", unicodedata.normalize("NFD", "Zoë"), "--yes")
    assert result.status == 0
    assert "are not erased" not in result.err
    assert pipeline.read_activities() == []
