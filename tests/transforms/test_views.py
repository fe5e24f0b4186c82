import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.transforms.classifier_input import ChooseChannelsd, RandomPosed
from spectralzoo.transforms.views import lesion_view, whole_view
from tests.io.synthetic import hu_at, positions, save_nifti

SIZE, VOXEL_MM = (3, 4, 6), (1.0, 0.5, 0.75)


def scan_of(path, shape, affine):
    save_nifti(path, np.float32(hu_at(positions(shape, affine))), affine)
    return open_scan(path)


@pytest.mark.parametrize("seed", range(6))
def test_a_lesions_box_follows_the_patients_axes_however_the_scan_is_stored(tmp_path, seed):
    rng, affine = np.random.default_rng(seed), np.eye(4)
    turn = Rotation.random(rng=rng).as_matrix()
    affine[:3, :3] = turn * rng.uniform(0.8, 2, 3) * rng.choice([-1, 1], 3)
    scan, centre = scan_of(tmp_path / "a.nii", (16, 16, 16), affine), affine[:3, :3] @ [7, 8, 7.3]
    view, inside = lesion_view(scan, scan.read(), lambda hu: hu, centre, SIZE, VOXEL_MM)
    offsets = (np.moveaxis(np.indices(SIZE), 0, -1) - (np.array(SIZE) - 1) / 2) * VOXEL_MM
    np.testing.assert_allclose(view[0], hu_at(centre + offsets[..., ::-1]), atol=0.01)
    assert inside.all()


def test_channels_are_made_from_whole_slices_and_the_scans_edge_is_known(tmp_path):
    scan = scan_of(tmp_path / "a.nii", (20, 20, 9), np.eye(4))

    def slice_mean(hu):
        return hu.mean().expand_as(hu)

    view, inside = lesion_view(scan, scan.read(), slice_mean, np.array([0.0, 5, 4]), SIZE, VOXEL_MM)
    assert view[0, :, 0, 0].tolist() == pytest.approx(scan.read()[3:6].mean(axis=(1, 2)))
    assert inside[0, 1, 1].tolist() == [False, False, True, True, True, True]
    with pytest.raises(InputError, match=r"\(-5.0, 5.0, 4.0\) mm lies outside .* \(LPS\)"):
        lesion_view(scan, scan.read(), slice_mean, np.array([-5.0, 5, 4]), SIZE, VOXEL_MM)


def test_a_whole_view_runs_to_the_head_whichever_way_the_slices_were_stored(tmp_path):
    downwards = np.diag([1.0, 1, -1, 1])
    downwards[2, 3] = 7
    scans = [
        scan_of(tmp_path / f"{n}.nii", (20, 20, 8), a) for n, a in enumerate([np.eye(4), downwards])
    ]
    first, second = (whole_view(s, s.read(), lambda hu: hu, (4, 10, 10), 0.5) for s in scans)
    torch.testing.assert_close(first, second)
    assert first[0, 0, 0, 0] == pytest.approx(hu_at([5, 5, 0.5]))


def test_a_material_is_left_out_and_the_lungs_copy_is_blank_outside_them():
    batch = {
        "hu": torch.full((1, 1, 1, 1, 2), 140.0),
        "fractions": torch.tensor([0, 0.25, 0.75]).view(1, 3, 1, 1, 1).expand(1, 3, 1, 1, 2),
        "lung": torch.tensor([1.0, 0]).view(1, 1, 1, 1, 2),
    }
    choose = ChooseChannelsd("both", ["air", "fat", "muscle"], ["fat"], lungs=True)
    image, values = choose(batch)["image"][0, :, 0, 0], [0.14, 0.5, -1, 0.5]
    assert len(image) == choose.channels
    np.testing.assert_allclose(image.T, [values * 2, values + [-1] * 4], atol=1e-6)
    with pytest.raises(InputError, match="--without bone must name some, not all, of air, fat"):
        ChooseChannelsd("mdi", ["air", "fat"], ["bone"])


def test_a_random_pose_keeps_a_centred_lesions_size_and_moves_its_channels_together():
    torch.manual_seed(0)
    image = torch.zeros(16, 2, 3, 32, 32)
    image[..., 12:20, 14:18] = 1
    moved = RandomPosed(180, True, zoom=0, shift=0.04)({"image": image})["image"]
    assert moved.sum(dim=(3, 4)).flatten().tolist() == pytest.approx([32] * 96, rel=0.03)
    assert torch.equal(moved[:, 0], moved[:, 1])
    assert not torch.allclose(moved[0], moved[1])
