from itertools import islice, permutations

import numpy as np
import pytest
import torch
from helpers import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from clrepro.data import catalog, draws
from clrepro.data.arrays import Arrays
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.samples import Batch, Held, Union
from clrepro.data.stream import Stream
from clrepro.data.transforms import Permutation, Rotation
from clrepro.runs.store import Store

CPU = torch.device("cpu")


def stream(benchmark, seed=0, method="single", **changes):
    spec = tiny(method, benchmark, **changes)
    data = Arrays.open(Store().entry(spec).data)
    return Stream(BENCHMARKS[benchmark], data, spec.typed_settings(), seed, CPU)


@pytest.mark.parametrize("dataset", catalog.DEMO)
def test_demo_data_are_as_catalogued(dataset):
    info, facts = Store().dataset(dataset, "demo"), catalog.DEMO[dataset]
    found = info["classes"], tuple(info["shape"]), info["train"], info["test"]
    assert found == (facts.classes, facts.shape, facts.train, facts.test)


def test_streams_share_out_all_permutations_but_the_identity_whatever_the_seed():
    owned = [
        {
            tuple(order)
            for seed in range(3)
            for order in islice(draws.permutations(4, name, draws.generator(seed)), 20)
        }
        for name in draws.STREAMS
    ]
    assert list(map(len, owned)) == [7, 8, 8]
    assert set.union(*owned) == set(permutations(range(4))) - {(0, 1, 2, 3)}


def test_streams_share_out_all_angles_and_repeat_none_early():
    owned = [list(islice(draws.angles(180, s, draws.generator(s)), 60)) for s in draws.STREAMS]
    assert sorted(angle for angles in owned for angle in angles) == list(range(1, 181))


def test_blocks_move_whole():
    image = np.arange(16).reshape(4, 4)
    shuffled = image.ravel()[draws.pixel_order(np.array([3, 0, 2, 1]), 2)].reshape(4, 4)
    assert shuffled.tolist() == [[10, 11, 0, 1], [14, 15, 4, 5], [8, 9, 2, 3], [12, 13, 6, 7]]


def test_channels_share_a_permutation_that_can_be_undone():
    images = torch.rand(2, 1, 4, 4).repeat(1, 3, 1, 1)
    permutation = Permutation(np.random.default_rng(0).permutation(16), CPU)
    moved = permutation(images)
    assert torch.equal(moved[:, 0], moved[:, 2])
    assert not torch.equal(moved, images)
    assert torch.equal(permutation.undo(moved), images)


@pytest.mark.parametrize("degrees", [37, 90, 180])
def test_rotation_is_bilinear_with_zero_fill(degrees):
    images = torch.rand(2, 3, 8, 8)
    options = {"axes": (3, 2), "reshape": False, "order": 1, "mode": "grid-constant"}
    expected = ndimage.rotate(images.numpy(), degrees, **options)
    np.testing.assert_allclose(Rotation(degrees, 8, CPU)(images), expected, atol=1e-5)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 450), st.integers(1, 250))
def test_batches_hold_each_sample_once_and_none_is_left_alone(count, size):
    ids = torch.arange(count)
    batches = list(Held(Batch(ids, ids, ids)).batches(size, draws.generator(count)))
    assert sorted(torch.cat([batch.y for batch in batches]).tolist()) == ids.tolist()
    assert all(len(batch) == size for batch in batches[:-1])
    assert min(2, size, count) <= len(batches[-1]) <= size + 1


def test_a_joint_epoch_visits_each_sample_once_with_its_own_task():
    def samples(batches):
        return [
            (x.numpy().tobytes(), int(y), int(t))
            for b in batches
            for x, y, t in zip(b.x, b.y, b.task, strict=True)
        ]

    tasks = [stream("split-cifar").train(task) for task in range(3)]
    seen = samples(Union(tasks).batches(7, draws.generator(0)))
    assert sorted(seen) == sorted(samples(b for task in tasks for b in task.batches(40)))
    assert len({task for *_, task in seen[:14]}) > 1


def test_split_tasks_have_five_classes_of_their_own_for_every_seed():
    def classes(made, task):
        return set(Arrays.open(folder).train_labels[made.train(task).rows].tolist())

    folder = Store().entry(tiny("single", "split-miniimagenet")).data
    first, second = (stream("split-miniimagenet", s, tasks=17, samples=None) for s in (0, 1))
    tuning = stream("split-miniimagenet", stream="tuning", samples=None)
    groups = [classes(first, task) for task in range(17)] + [classes(tuning, t) for t in range(3)]
    assert {len(group) for group in groups} == {5}
    assert len(set.union(*groups)) == 100
    assert classes(second, 4) == groups[4]
    assert set(first.train(4).labels.tolist()) == set(range(5))


@pytest.mark.parametrize("benchmark", ["mnist-perm", "split-cifar"])
def test_tuning_scores_on_training_images_that_it_did_not_train_on(benchmark):
    tuning = stream(benchmark, stream="tuning", samples=None, test_samples=None)
    train, test = tuning.train(0), tuning.test(0)
    assert test.images is train.images
    assert len(test) > 0
    assert not set(train.rows.tolist()) & set(test.rows.tolist())


def test_a_stream_depends_on_the_seed_and_not_on_the_method():
    digest = stream("mnist-rota").digest()
    assert digest == stream("mnist-rota", method="gem").digest()
    assert digest != stream("mnist-rota", seed=1).digest()


def test_tasks_are_views_of_one_dataset():
    made = stream("mnist-perm", tasks=40)
    assert made.train(0).images.data_ptr() == made.train(39).images.data_ptr()
    assert len({transform.fingerprint for transform in made.transforms}) == 40
