import pytest

from pipeline.errors import ActionreelError
from pipeline.storage import Location, staged


def contents(folder):
    return {name: (folder / name).read_bytes() for name in folder.files()}


def test_staged_files_arrive_together_or_not_at_all(tmp_path):
    folder = Location.of(tmp_path / "a::b [1]")
    before = {"kept": b"1", "result": b"old", "report/stale": b"old"}
    for name, content in before.items():
        (folder / name).write_bytes(content)

    with pytest.raises(ActionreelError, match="No space"), staged(folder) as staging:
        (staging / "result").write_bytes(b"half")
        raise OSError(28, "No space left on device")
    assert contents(folder) == before

    with staged(folder, replacing=("report",)) as staging:
        (staging / "result").write_bytes(b"new")
        (staging / "report/fresh").write_bytes(b"new")
    assert contents(folder) == {"kept": b"1", "result": b"new", "report/fresh": b"new"}


def test_an_unknown_protocol_is_a_mistake_that_hides_the_password():
    with pytest.raises(ActionreelError, match="nonsense://host/x") as error:
        Location.of("nonsense://me:hunter2@host/x")
    assert "hunter2" not in str(error.value)
