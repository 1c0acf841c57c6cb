import numpy as np
import pytest
from sklearn.decomposition import PCA

from spadsketch import InputError, learn


def samples(strengths, noise=0.1):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((40, len(strengths))))[0]
    return rng.normal(rng.standard_normal((5000, len(strengths))) * strengths @ axes.T + 1e6, noise)


@pytest.mark.parametrize(("strengths", "size"), [([4, 2, 1], None), ([1000, 30, 1], None), (range(40, 0, -1), 820)])
def test_merged_pieces_give_the_components_of_the_whole(strengths, size):
    data = samples(strengths)
    first, second = np.split(data[np.argsort(data[:, 0])], [50])
    sketch = learn.CovarianceSketch(40, 3, size).update(first).merge(learn.CovarianceSketch(40, 3, size).update(second))
    (directions, variances), theirs = learn.pca(sketch), PCA(3, svd_solver="full").fit(data)
    assert abs(np.sum(directions * theirs.components_, 1)).min() > np.cos(np.radians(1))
    np.testing.assert_allclose(variances, theirs.explained_variance_, rtol=0.01)


def test_sketches_that_cannot_answer_are_refused():
    with pytest.raises(InputError, match="too small"):
        learn.pca(learn.CovarianceSketch(40, 3, size=200).update(samples([4, 2, 1])))
    with pytest.raises(InputError, match="does not pin 2 components down"):
        learn.pca(learn.CovarianceSketch(40, 2).update(samples([1] * 6)))
    with pytest.raises(InputError, match="does not pin 2 components down"):
        learn.pca(learn.CovarianceSketch(40, 2).update(samples([10, 1, 0.8, 0.6])))
    with pytest.raises(InputError, match="does not pin 3 components down"):
        learn.pca(learn.CovarianceSketch(40, 3).update(samples([3, 2])))
    with pytest.raises(InputError, match="alike in every direction"):
        learn.pca(learn.CovarianceSketch(40, 2).update(np.ones((100, 40))))
