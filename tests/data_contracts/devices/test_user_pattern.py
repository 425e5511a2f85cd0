import pytest

from data_contracts.devices.user_pattern import UserRule
from data_contracts.errors import OptionError, RefusedError


@pytest.mark.parametrize(
    ("pattern", "path", "user_id"),
    [
        ("stem", "ann.txt", "ann"),
        ("stem", "2026-03-01/ann (12).txt.GZ", "ann"),
        ("stem", "ann.lee.csv.zst", "ann.lee"),
        ("stem", "ann.lee.csv.zip", "ann.lee"),
        ("stem", "ann.lee.zip", "ann.lee"),
        ("stem", "Zoe\u0308.txt", "Zo\u00eb"),
        ("folder", "张三/2026/data.txt", "张三"),
        (r"^(\w+)-\d+", "ann-7.txt", "ann"),
        (r"(\d+)/(?P<user>[a-z]+)", "2026/bob.txt", "bob"),
    ],
)
def test_parse_user_id_applies_pattern(pattern, path, user_id):
    assert UserRule(pattern).parse_user_id(path) == user_id


@pytest.mark.parametrize(
    ("name", "user_id"),
    [
        ("T.01.gz", "T.01"),
        ("T.01", "T.01"),
        ("T.01.zip", "T.01"),
        ("T.01.csv.zst", "T.01"),
        ("T.01 (1).gz", "T.01"),
        ("T (1).01.gz", "T.01"),
        ("ann.lee.gz", "ann.lee"),
        ("ann.v2.csv", "ann.v2"),
        ("ann.xyz", "ann.xyz"),
        ("ann", "ann"),
        ("ann.gz", "ann"),
        ("ann.dat", "ann"),
        ("ann.CWA", "ann"),
        ("ann.gt3x.gz", "ann"),
        ("ann.LOG.gz", "ann"),
        ("ann.txt (1).gz", "ann"),
    ],
)
def test_parse_user_id_strips_only_known_suffixes(name, user_id):
    assert UserRule().parse_user_id(name) == user_id


@pytest.mark.parametrize(("pattern", "user_id"), [("^([^_]+)_", "ann"), ("folder", "inbox"), (r"(\w+)/ann", "inbox")])
def test_parse_standalone_user_id_uses_shortest_matching_path(pattern, user_id):
    assert UserRule(pattern).parse_standalone_user_id("my_data/inbox/ann_0301.txt") == user_id


@pytest.mark.parametrize("pattern", ["folder", r"^(\d+)_"])
def test_parse_user_id_rejects_path_when_pattern_does_not_match(pattern):
    with pytest.raises(RefusedError, match="names no user"):
        UserRule(pattern).parse_user_id("ann.txt")


@pytest.mark.parametrize("pattern", ["folders", "(unclosed"])
def test_user_rule_rejects_invalid_pattern(pattern):
    with pytest.raises(OptionError, match="regular expression"):
        UserRule(pattern)
