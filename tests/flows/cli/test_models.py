from dataclasses import replace
from pathlib import Path

from hls_models import save_bundle
from tests.support.exports import build_huawei_export
from tests.support.models import write_checkpoints


def test_models_show_prints_the_imported_classes_and_the_current_policy(cli):
    write_checkpoints(Path("repository/saved_models"))
    assert cli("models", "import", "repository", "--classes", "跑步, b", "--out", "net").status == 0
    model_card = cli("models", "show", "net").out
    assert "Classes: 跑步, b" in model_card
    assert "top_k = 0" in model_card
    assert "lacks" not in cli("models", "use", "net", "--policy", "paper").err
    assert "top_k = 3" in cli("models", "show").out


def test_models_use_names_the_classes_that_a_backfill_removes(pipeline, bundle, cli, skip_derived_outputs):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.run_nightly()
    assert "lacks" not in cli("models", "use", pipeline.model).err
    save_bundle(replace(bundle, classes=("wave", "stir")), "stir")
    save_bundle(replace(bundle, classes=("wave", "shake")), "shake")
    result = cli("models", "use", "stir")
    assert result.status == 0
    assert "a backfill would remove their records: twist (1).\n" in result.err
    assert "records: stir (0), twist (1).\n" in cli("models", "use", "shake").err
    pipeline.run_backfill()
    assert pipeline.read_activities() == [("ann", "wave"), ("ann", "shake")]
