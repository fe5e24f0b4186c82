import zipfile

import pytest

from spectralzoo.cli import main
from spectralzoo.io.bundles import installed_bundles


def test_list_names_each_bundle(capsys):
    main(["list"])
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert names >= {"dect_generation", "mmdx_decomposition"}


def test_an_archive_has_one_top_folder_with_the_weights(tmp_path):
    main(["export", "dect_generation", str(tmp_path / "new"), "--zip"])
    with zipfile.ZipFile(tmp_path / "new/dect_generation.zip") as archive:
        assert {name.split("/")[0] for name in archive.namelist()} == {"dect_generation"}
        weights = archive.read("dect_generation/models/model.pt")
    assert weights == (installed_bundles()["dect_generation"] / "models/model.pt").read_bytes()


@pytest.mark.parametrize(
    ("bundle", "cause"), [("dect_generation", "already exists"), ("dect", "choose from")]
)
def test_export_refuses_an_existing_folder_or_an_unknown_bundle(tmp_path, capsys, bundle, cause):
    (tmp_path / "dect_generation").mkdir()
    with pytest.raises(SystemExit, match="2"):
        main(["export", bundle, str(tmp_path)])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not any((tmp_path / "dect_generation").iterdir())
