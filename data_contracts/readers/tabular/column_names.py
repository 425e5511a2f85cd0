"""What the normalized name of a column suggests about its content."""

import re
from collections.abc import Collection

ACCELEROMETER_NAME = re.compile(r"acc|acel|besch|^a_?[xyz](?![a-z])|^[xyz]_?a$|m/s2|m/s/s|[(\[]m?g[)\]]|^g_?f")
GYROSCOPE_NAME = re.compile(r"gyr|giro|rot\w*_?rate|ang\w*_?(vel|rate)|omega|(rad|deg|[(\[]d?)/s(?!\d)|dps")
SHORT_GYROSCOPE_NAME = re.compile(r"^[gw]_?[xyz](?![a-z])")
GRAVITY_FREE_NAME = re.compile(r"(free|lin|user)[a-z]*[_.]?acc|acc[a-z]*_?(lin|user|without)")
GRAVITY_NAME = re.compile(r"grav")
OTHER_SENSOR_NAME = re.compile(
    r"mag|compass|quat|euler|angle|orient|grav|pos|vel(?!.*/s)|bias|^d?[mhqv]_?[xyz](?![a-z])"
)


def find_axis_triplets(names: Collection[str]) -> list[tuple[str, str, str]]:
    """Return each three of the normalized `names` that differ only by an x, a y and a z."""
    triplets = (
        (name, f"{name[:index]}y{name[index + 1 :]}", f"{name[:index]}z{name[index + 1 :]}")
        for name in names
        for index, character in enumerate(name[:100])
        if character == "x"
    )
    return [triplet for triplet in triplets if triplet[1] in names and triplet[2] in names]


def is_gravity_removed(names: Collection[str]) -> bool:
    """Return whether the only acceleration among `names` excludes gravity, and no columns have gravity."""
    x_names = [triplet[0] for triplet in find_axis_triplets(names)]
    acceleration_names = [name for name in x_names if ACCELEROMETER_NAME.search(name) or GRAVITY_NAME.search(name)]
    return bool(acceleration_names) and all(map(GRAVITY_FREE_NAME.search, acceleration_names))
