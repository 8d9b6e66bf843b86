import pytest

from stream_boost.dashboard.follow import Follower
from stream_boost.dashboard.snapshots import MAX_LINE_BYTES
from tests.dashboard.samples import alarm, append, catch_up, lines, shown, snapshot


def rows(follower):
    return shown(catch_up(follower).history)["spans"]["whole"]["rows"][1:]


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "snapshots[1].jsonl"
    path.write_text(lines([snapshot(0)]))
    return path


def test_a_line_written_a_few_bytes_at_a_time_is_read_once_whole(path):
    follower, line = Follower(path), lines([snapshot(1)]).strip()
    for start in range(0, len(line), 37):
        assert rows(follower) == [100]
        append(path, line[start : start + 37])
    assert rows(follower) == [100, 200]
    append(path, "\n" + lines([snapshot(2)]))
    assert rows(follower) == [100, 200, 300]
    assert follower.n_skipped == 0


@pytest.mark.parametrize(
    "bad",
    ['{"version": 1, "key', "[1, 2]", "\0\0", '{"key":' + "[" * 100_000, "x" * 3 * MAX_LINE_BYTES],
    ids=["torn", "list", "zeros", "deep", "long"],
)
def test_a_bad_line_is_skipped_and_named(path, bad):
    append(path, bad + "\n" + lines([snapshot(1)]))
    follower = Follower(path)
    assert rows(follower) == [100, 200]
    assert follower.n_skipped == 1
    assert follower.last_skipped.startswith("snapshots[1].jsonl, line 2: ")


@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_rewritten_file_is_read_afresh(path, length):
    append(path, lines([snapshot(1)]))
    follower = catch_up(Follower(path))
    path.write_text(lines(snapshot(index, accuracy=0.25) for index in range(length)))
    catch_up(catch_up(follower))
    assert shown(follower.history)["spans"]["whole"]["scores"]["accuracy"] == [0.25] * length


def test_a_file_may_appear_later(tmp_path):
    follower = catch_up(Follower(tmp_path / "later.jsonl"))
    assert not follower.history.keys
    follower.path.write_text(lines([snapshot(0)]))
    assert rows(follower) == [100]


@pytest.mark.parametrize("pattern", ["", "part-*"])
def test_shards_are_merged_and_drafts_left_alone(tmp_path, pattern):
    (tmp_path / "beam-temp-part").mkdir()
    (tmp_path / "beam-temp-part" / "draft").write_text(lines([snapshot(9)]))
    (tmp_path / ".hidden").write_text(lines([snapshot(8)]))
    (tmp_path / "part-00000-of-00002").write_text(lines([snapshot(2), snapshot(0)]))
    follower = Follower(tmp_path / pattern)
    assert rows(follower) == [100, 300]
    (tmp_path / "part-00001-of-00002").write_text(lines([snapshot(1), snapshot(2)]))
    assert rows(follower) == [100, 200, 300]
    (tmp_path / "part-00002-of-00003").write_text(lines([snapshot(3)]))
    catch_up(follower)
    (tmp_path / "part-00000-of-00002").unlink()  # clearing out old shards costs no history
    assert rows(follower) == [100, 200, 300, 400]


@pytest.mark.parametrize("new_name", ["old", "new"])
@pytest.mark.parametrize("is_seen_between", [False, True])
def test_a_rerun_with_fewer_keys_leaves_only_its_own(tmp_path, new_name, is_seen_between):
    kept = lines([snapshot(0, key="north")])
    (tmp_path / "old").write_text(kept + lines([snapshot(0, key="south", active=[alarm(5)])]))
    follower = catch_up(Follower(tmp_path))
    (tmp_path / "old").unlink()
    if is_seen_between:
        assert catch_up(follower).is_gone and len(follower.history.keys) == 2
    (tmp_path / new_name).write_text(kept)
    assert list(catch_up(catch_up(follower)).history.keys) == ["north"]
    assert not follower.is_gone


def test_a_file_renamed_within_the_folder_is_counted_once(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_boost.dashboard.history.MAX_STEPS", 4)
    (tmp_path / "a").write_text(lines(map(snapshot, range(150))))  # more than are remembered
    follower = catch_up(Follower(tmp_path))
    (tmp_path / "a").rename(tmp_path / "b")
    assert sum(shown(catch_up(follower).history)["spans"]["whole"]["labels"]) == 15_000
