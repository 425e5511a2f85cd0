from pathlib import Path

from data_contracts.devices.export_grouping import find_exports, get_export_name, group_export_files
from data_contracts.devices.profiles import get_builtin_profiles
from tests.support.device_exports import phyphox, write_files


def test_group_export_files_pairs_sensors_and_omits_companions():
    paths = [
        *("a/Accelerometer.csv", "a/gyroscope.CSV.gz", "a/meta/time.csv", "a/Magnetometer.csv", "a/bob.txt"),
        *("a/Accelerometer (1).csv", "a/Gyroscope (1).csv"),
        *("b (2)/WristMotion.csv", "b (2)/Accelerometer.csv", "b (2)/Camera/1.jpg", "c/Magnetometer.csv"),
        "b (2)/Microphone.mp4",
        *("x_Accelerometer_12.500Hz_1.csv", "x_Gyroscope_25.000Hz_1.csv", "y_Gyroscope_25.000Hz_1.csv"),
    ]
    profiles = get_builtin_profiles()
    exports = group_export_files(paths, profiles)
    assert [(get_export_name(export.path, profiles), export.files[1:]) for export in exports] == [
        ("a", ["a/Gyroscope (1).csv"]),
        ("a", ["a/gyroscope.CSV.gz", "a/meta/time.csv"]),
        ("a/bob", []),
        ("b", []),
        ("c/Magnetometer", []),
        ("x", ["x_Gyroscope_25.000Hz_1.csv"]),
        ("y", []),
    ]


def test_find_exports_returns_export_once_when_all_its_files_are_listed(short_si_table):
    directory = write_files("[a]", phyphox(short_si_table) | {"ann/Magnetometer.csv": "", "ann/bob.txt": ""}).parent
    exports = find_exports([*sorted(directory.glob("*.*")), Path("absent.txt")], get_builtin_profiles())
    assert [export.path.name for export in exports] == ["Accelerometer.csv", "bob.txt", "absent.txt"]
