"""Other tools' features: finding their folders, and proving that they are ours."""

import numpy as np
import pytest
from helpers import save_slide, section, trident_file
from PIL import Image

from ovascope import OvascopeError, open_slide
from ovascope.core.progress import finish
from ovascope.features.encoder import Encoder
from ovascope.features.folders import feature_files
from ovascope.features.reproduction import reproduce

TRIDENT = {
    "uni": "features_uni_v1",
    "uni2-h": "features_uni_v2",
    "phikon": "features_phikon",
    "phikon-v2": "features_phikon_v2",
    "h-optimus-0": "features_hoptimus0",
    "virchow": "features_virchow",
    "virchow2": "features_virchow2",
    "ctranspath": "features_ctranspath",
    "keep": "features_keep",
}
STAMP = {
    "uni": "uni-0a1b2c3d",
    "uni2-h": "uni2-0a1b2c3d",
    "h-optimus-0": "h-optimus-0-0a1b2c3d",
    "virchow": "virchow-full-0a1b2c3d",
    "virchow2": "virchow2-0a1b2c3d",
    "ctranspath": "ctranspath-0a1b2c3d",
}
EARLY_STAMP = {"uni": "mahmood-uni-77ffbca1-0a1b2c3d", "uni2-h": "mahmood-uni2-0a1b2c3d"}
STRANGERS = ("chief-ctranspath-0a1b2c3d", "features_lunit-vits8", "features_virchow2-cls", "features_hoptimus1")


def fill(parent, *folders):
    for folder in folders:
        (parent / folder).mkdir(parents=True)
        (parent / folder / "a.h5").touch()


@pytest.mark.parametrize(
    ("inner", "folders"),
    [
        ("", TRIDENT),
        ("20x_256px_0px_overlap", TRIDENT),
        ("10.0x_224px_0px_overlap", TRIDENT),
        ("", STAMP),
        ("", EARLY_STAMP),
    ],
)
def test_each_extractor_finds_its_own_folder_and_never_anothers(tmp_path, inner, folders):
    fill(tmp_path / inner, *folders.values(), *STRANGERS)
    for extractor, folder in folders.items():
        file = tmp_path / inner / folder / "a.h5"
        assert feature_files(tmp_path, extractor) == {file: "a"}
        file.unlink()
        with pytest.raises(OvascopeError, match="holds feature files"):
            feature_files(tmp_path, extractor)
        file.touch()


@pytest.mark.parametrize("name", ["uni_v1", "mahmood-uni-77ffbca1"])
def test_a_model_that_bears_another_tools_name_for_its_extractor_finds_the_folder(tmp_path, name):
    fill(tmp_path, "uni-0a1b2c3d")
    assert list(feature_files(tmp_path, name).values()) == ["a"]


def test_of_several_folders_our_tiling_is_taken_or_else_the_user_chooses(tmp_path):
    fill(tmp_path, "10x_256px_0px_overlap/features_uni_v1", "20x_512px_0px_overlap/features_uni_v1")
    with pytest.raises(OvascopeError, match=r"10x_256px.*20x_512px"):
        feature_files(tmp_path, "uni")
    fill(tmp_path, ours := "20x_256px_0px_overlap/features_uni_v1")
    assert feature_files(tmp_path, "uni") == {tmp_path / ours / "a.h5": "a"}
    fill(tmp_path, "uni-00000000", "uni-11111111")
    with pytest.raises(OvascopeError, match="uni-00000000, uni-11111111"):
        feature_files(tmp_path, "uni")


@pytest.mark.parametrize(
    ("mpp", "side", "proven"),
    [
        (0.263, 512, True),
        (0.2265, 512, True),
        (0.4527, 256, True),
        (0.25, 256, False),
        (0.5, 224, False),
        (0.35, 256, False),
    ],
)
def test_patches_cut_at_a_nominal_20x_can_be_proved(tiny, tmp_path, mpp, side, proven):
    path, corners = save_slide(tmp_path / "a.svs", section()[0], mpp), np.array([[200, 200], [700, 600]])
    with open_slide(path) as slide:
        cut = [Image.fromarray(slide.source.read(0, x, y, side, side)) for x, y in corners.tolist()]
    features = Encoder(tiny.weights, "cpu")(np.stack([patch.resize((256, 256)) for patch in cut]))
    proof = reproduce(
        [(lambda: open_slide(path), trident_file(tmp_path / "a.h5", features, corners, side))], tiny.weights, "cpu"
    )
    if proven:
        assert finish(proof) is None
    else:
        with pytest.raises(OvascopeError, match="128 µm"):
            finish(proof)
