import re
import subprocess
import sys
from pathlib import Path

import hls_models


def test_package_uses_no_private_torch_attribute():
    sources = (path.read_text(encoding="utf-8") for path in Path(hls_models.__file__).parent.rglob("*.py"))
    assert [name for source in sources for name in re.findall(r"\btorch[\w.]*\._[A-Za-z]\w*", source)] == []


def test_inference_modules_import_without_training_or_pipeline_dependencies():
    blocked = ["hls_models.training", "prefect", "polars", "pandas", "pyarrow", "pydantic", "rich", "fsspec"]
    module = "hls_models.networks.cnn_bilstm.checkpoint_import"
    code = f"import sys; sys.path = {sys.path}; sys.modules.update(dict.fromkeys({blocked})); import {module}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
