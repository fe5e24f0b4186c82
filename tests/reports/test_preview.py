import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from spectralzoo.reports.preview import Panel, Preview


def draw(path, volume, spacing_mm):
    preview = Preview([Panel("map", (0, 1), "bwr")], volume.shape, spacing_mm)
    for index, image in enumerate(volume):
        preview.add(index, [image])
    preview.save(path, ["An estimate."])
    return Image.open(path)


def boxes(picture, colour):
    """The (top, height, width) of each patch of one colour that is larger than the colour bar."""
    labels, _ = ndimage.label((np.asarray(picture) == colour).all(axis=-1))
    found = [(y.start, y.stop - y.start, x.stop - x.start) for y, x in ndimage.find_objects(labels)]
    return [box for box in found if box[2] > 20]


@pytest.mark.parametrize("order", [1, -1])
def test_cuts_are_in_true_proportions_with_the_head_up(tmp_path, order):
    volume = np.zeros((20, 40, 50), np.float32)
    volume[15:] = 1

    picture = draw(tmp_path / "preview.png", volume[::order], (4 * order, 1, 2))

    (axial, feet), (head,) = boxes(picture, (0, 0, 255)), boxes(picture, (255, 0, 0))
    assert axial[1] / axial[2] == pytest.approx(40 / 100, abs=0.01)
    assert axial[0] < head[0] < feet[0]
    assert (feet[0] + feet[1] - head[0]) / head[2] == pytest.approx(80 / 100, abs=0.01)
    assert picture.info["Description"] == "An estimate."


def test_one_slice_has_no_coronal_cut(tmp_path):
    picture = draw(tmp_path / "preview.png", np.ones((1, 65, 97), np.float32), (5, 1, 1))
    assert len(boxes(picture, (255, 0, 0))) == 1
