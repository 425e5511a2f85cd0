"""Access to the fixtures that release e2af2ca wrote. `tests/fixtures/write_format_1.py` lists their contents."""

import shutil
from pathlib import Path

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1"


def extract_fixture(name, output_directory=None):
    output_directory = Path(output_directory or name).resolve()
    shutil.unpack_archive(FORMAT_1_DIRECTORY / f"{name}.zip", output_directory)
    return output_directory
