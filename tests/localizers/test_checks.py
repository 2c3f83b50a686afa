import numpy as np
import pytest

from localizers.checks import check_features
from localizers.errors import LocalizerError
from localizers.records import VideoFeatures


def video(flow):
    return VideoFeatures("clip", {"rgb": np.ones((5, 3), np.float32), "flow": flow}, 0.64)


@pytest.mark.parametrize(("rows", "kept"), [(4, 4), (5, 5), (6, 5)])
def test_one_spare_row_is_trimmed(rows, kept):
    streams = check_features(video(np.ones((rows, 2), np.float16))).streams
    assert [len(part) for part in streams.values()] == [kept, kept]


@pytest.mark.parametrize(
    ("flow", "cause"),
    [
        (np.ones((3, 2)), "rgb has 5 rows, flow has 3"),
        (np.ones(5), "shape"),
        (np.ones((0, 2)), "empty"),
        (np.full((5, 2), "x"), "not real numbers"),
        *[(np.array([[0], [0], [bad], [0], [0]]), "row 2") for bad in (np.nan, -np.inf, 1e300)],
    ],
)
def test_faults_name_the_video_and_the_cause(flow, cause):
    with pytest.raises(LocalizerError, match=f"clip.*{cause}"):
        check_features(video(flow))
