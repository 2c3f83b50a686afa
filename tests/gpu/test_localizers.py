import numpy as np
import pytest

from localizers.metrics import evaluate
from localizers.model import Model
from localizers.settings import METHODS
from tests.localizers.archives import detections, make_archive, start_training, train

ARCHIVE, UNSEEN = make_archive(), make_archive(seed=1)
pytestmark = pytest.mark.parametrize("method", METHODS)


def test_the_first_loss_equals_the_cpus(cuda, method):
    on_cpu, on_gpu = (
        start_training(ARCHIVE, method, device=device, precision="float32").advance(0)[0]
        for device in ("cpu", str(cuda))
    )
    assert on_gpu == pytest.approx(on_cpu, rel=1e-3)


def test_a_model_trained_on_a_gpu_serves_on_a_cpu(cuda, method):
    model = train(ARCHIVE, method, device=str(cuda), precision="auto")
    assert evaluate(detections(model, UNSEEN.videos), UNSEEN.truth).average > 0.7
    on_cpu, video = Model.from_files(model.to_files(), "cpu"), UNSEEN.videos[1]
    np.testing.assert_allclose(
        on_cpu.network.outputs(video), model.network.outputs(video), rtol=1e-3, atol=1e-3
    )


def test_resuming_equals_an_unbroken_run(cuda, method):
    options = {"device": str(cuda), "steps": 12}
    unbroken = start_training(ARCHIVE, method, **options)
    for _ in range(10):
        unbroken.advance(0)
    resumed = start_training(ARCHIVE, method, checkpoint=unbroken.checkpoint(), **options)
    assert resumed.step == 10
    assert resumed.advance() == [pytest.approx(row, rel=1e-4) for row in unbroken.advance()]
