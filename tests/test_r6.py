import contextlib
import gzip
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastbandit as fb
from fastbandit.evaluation.news import news_day
from fastbandit.logs import r6
from fastbandit.logs.r6_writing import write_r6a

USER = "|user 2:0.100000 3:0.2 4:3e-1 5:0.400000 6:10.50000 1:1.000000"
BLOCK = "2:0.1 3:0.2 4:0.3 5:0.4 6:0.5 1:1"
R6A = f"100 7 0 {USER} |8 {BLOCK} |7 {BLOCK}\n105 9 1 {USER} |9 {BLOCK} |7 {BLOCK}\n"
R6B = "100 id-2 1 |user 1 136  9 |id-1 |id-2\n100 id-1 0 |user 2 1 |id-1  |id-2\n"


@pytest.fixture
def save(tmp_path):
    def save_text(text, name="day.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save_text


def contents(log):
    arrays = log.timestamps, log.arms, log.rewards, log.contexts
    return [array.tolist() for array in arrays], log.candidates


def test_r6a(save):
    log = fb.read_log(save(R6A))
    assert contents(log) == (
        [[100, 105], [7, 9], [0, 1], [[0.1, 0.2, 0.3, 0.4, 10.5]] * 2],
        [[8, 7], [9, 7]],
    )
    assert (log.features, log.propensities.tolist(), log.notes) == (5, [0.5, 0.5], ())
    assert log.arm_features[8].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5]


def test_r6b(save):
    log = fb.read_log(save(R6B))
    assert (log.features, log.arms.tolist()) == (135, ["id-2", "id-1"])
    assert [np.flatnonzero(row).tolist() for row in log.contexts] == [[7, 134], [0]]
    assert fb.replay(fb.LinUCB(135, ties="first"), save(R6B), runs=1).n_matched == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "  "),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("2:0.100000 3:0.2", "3:0.2 2:0.100000"),
        str.rstrip,
    ],
)
@pytest.mark.parametrize("text", [R6A, R6B])
def test_variants_read_like_the_clean_file(save, text, change):
    assert contents(fb.read_log(save(change(text)))) == contents(fb.read_log(save(text)))


def test_an_article_with_a_short_block_stays_a_candidate(save):
    log = fb.read_log(save(R6A.replace(f"|8 {BLOCK}", "|8 7:1.000000")))
    assert log.candidates[0] == [8, 7]
    assert set(log.arm_features) == {7, 9}
    assert "feature block: 1" in fb.replay(fb.Random(), log).notes[-1]


def test_one_odd_id_makes_every_id_text(save, monkeypatch):
    path = save(R6A.replace("105 9", "105 09").replace("|9 ", "|09 "))
    assert fb.read_log(path).arm_ids == ["09", "7", "8"]
    monkeypatch.setattr(r6, "STRETCH_EVENTS", 1)
    with pytest.raises(ValueError, match="'09' is not an integer"):
        fb.replay(fb.Random(), path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("105 ", "1o5 ", "a timestamp"),
        ("9 1 ", "9 2 ", "a click of 0 or 1"),
        ("105 9", "105 8", "'8' is not in the line's pool"),
        ("|9 ", "|7 ", "'7' is in the pool twice"),
        ("|9 2:0.1", "|9 2:x", "index:value"),
        (f"1 {USER}", "1 |user 2:0.1", "some are missing"),
        (f"1 {USER}", "1 |user 2:nan", "a finite number"),
        (f"1 {USER}", f"1 {USER} 7:1", "each of 1 to 6 once"),
        (f" |9 {BLOCK} |7 {BLOCK}", "", "articles after the user"),
    ],
)
def test_a_bad_line_gives_its_file_number_and_cause(save, old, new, cause):
    with pytest.raises(ValueError, match=f"day.txt, line 2: .*{cause}"):
        fb.read_log(save(R6A.replace(old, new)))


def test_long_lines_read_up_to_the_limit(save):
    pool = " ".join(f"|id-{i}" for i in range(100_000))
    assert len(fb.read_log(save(f"1 id-5 0 |user 1 {pool}\n" * 2)).arm_ids) == 100_000
    with pytest.raises(ValueError, match="line 3: longer than the limit of 16 MiB"):
        fb.read_log(save(R6A + "x" * (17 << 20)))


@given(st.sampled_from([R6A, R6B]), st.integers(0, 400), st.integers(0, 9), st.binary(max_size=4))
def test_damage_gives_a_log_or_an_error(tmp_path_factory, text, at, cut, junk):
    path, data = tmp_path_factory.getbasetemp() / "damaged.txt", text.encode()
    path.write_bytes(data + data[:at] + junk + data[at + cut :])
    with contextlib.suppress(ValueError):
        log = fb.read_log(path)
        assert all(arm in pool for arm, pool in zip(log.arms, log.candidates, strict=True))


@pytest.mark.parametrize("name", ["day.txt", "day.txt.gz", "day.ZST"])
def test_a_simulated_day_survives_the_round_trip(tmp_path, name):
    day = news_day(3000)
    write_r6a(day[:1000], tmp_path / f"1{name}")
    write_r6a(day[1000:], tmp_path / f"2{name}")
    assert contents(fb.read_log([tmp_path / f"{part}{name}" for part in "12"])) == contents(day)


@pytest.mark.parametrize("name", ["day.gz", "day.zst"])
def test_a_truncated_archive_is_refused(tmp_path, save, name):
    write_r6a(news_day(3000), tmp_path / name)
    with pytest.raises(ValueError, match="cut short"):
        fb.read_log(save((tmp_path / name).read_bytes()[:-20], name))


def test_joined_archives_read_whole(save):
    assert len(fb.read_log(save(gzip.compress(R6A.encode()) * 2, "day.gz"))) == 4


def test_streaming_equals_loading(tmp_path, monkeypatch):
    write_r6a(news_day(20_000), tmp_path / "day.txt")
    monkeypatch.setattr(r6, "STRETCH_EVENTS", 777)
    policies = {"linucb": fb.LinUCB(5, epsilon=0.1), "thompson": fb.Thompson()}
    streamed = fb.compare(policies, tmp_path / "day.txt", runs=3)
    assert streamed == fb.compare(policies, fb.read_log(tmp_path / "day.txt"), runs=3)


def test_streaming_memory_does_not_grow_with_the_files(save, monkeypatch):
    path = save(R6B * 20_000)
    monkeypatch.setattr(r6, "STRETCH_EVENTS", 1000)
    tracemalloc.start()
    try:
        assert fb.replay(fb.Random(), [path] * 10, runs=1).n_events == 400_000
        assert tracemalloc.get_traced_memory()[1] < 400_000 * 135 / 10
    finally:
        tracemalloc.stop()


def test_streaming_refuses_a_step_back_in_time(save):
    paths = [save(R6A), save(R6A.replace("105", "106"), "second.txt")]
    with pytest.raises(ValueError, match=r"second\.txt, line 1: time 100 comes after 105"):
        fb.replay(fb.Random(), paths)
    assert len(fb.read_log(paths)) == 4


def test_mixed_formats_and_column_options_are_refused(save):
    with pytest.raises(ValueError, match="one format"):
        fb.read_log([save(R6A), save(R6B, "b.txt")])
    with pytest.raises(ValueError, match="no column for arm"):
        fb.read_log(save(R6A), arm="item")


def test_a_file_cut_inside_an_article_is_refused(save):
    with pytest.raises(ValueError, match="line 2: the file is cut short"):
        fb.read_log(save(R6A[:-25]))


def test_its_format_is_told_without_reading_it_through(tmp_path, monkeypatch):
    write_r6a(news_day(500), path := tmp_path / "day.txt")
    monkeypatch.delattr("fastbandit.logs.vw.kinds._blocks")
    assert len(fb.read_log(path)) == 500
