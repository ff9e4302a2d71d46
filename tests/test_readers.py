"""Scenes, focal planes, colours, DICOM folders, and files that break their reader."""

import io
import os
import shutil
import struct
import subprocess
import sys
import time

import cv2
import numpy as np
import openslide
import psutil
import pydicom
import pytest
import tifffile
from helpers import drawn_slide, read_table, save_slide, section
from PIL import Image, ImageCms

from ovascope import OvascopeError, analyse, open_slide
from ovascope.core.digests import digest_of, sampled_digest
from ovascope.core.progress import finish
from ovascope.features.extraction import extract
from ovascope.report.figures import patch_pictures
from ovascope.slides import isolation
from ovascope.slides.opening import list_slides
from ovascope.slides.overview import thumbnail
from ovascope.slides.tiling import find_patches, read_patch, slide_notes
from ovascope.slides.zoom import zoom_levels

FIRST, SECOND = section("HGSC", 2048, 1536, 1)[0], section("CC", 1536, 1280, 2)[0]


def save_ome(path, *images, **options):
    """Each image is its pixels, its µm per pixel, and its name."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for pixels, mpp, name in images:
            facts = {"axes": "ZYXS"[-pixels.ndim :], "Name": name}
            scale = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            tiff.write(pixels, tile=(256, 256), photometric="rgb", metadata=facts | scale, **options)
    return path


def whole(slide):
    return slide.source.read(0, 0, 0, slide.width, slide.height)


def count(path):
    return len(finish(find_patches(open_slide(path, 0.5))))


@pytest.mark.parametrize("finer", [1, 2])
def test_every_scene_is_analysed_and_the_largest_keeps_its_place(tmp_path, finer):
    second = SECOND[:768, :768].repeat(finer, 0).repeat(finer, 1)
    path = save_ome(tmp_path / "a.ome.tif", (second, 0.5 / finer, "b"), (FIRST, 0.5, "a"))
    slide = open_slide(path)
    pixels = whole(slide)
    assert np.array_equal(pixels[:, :2048], FIRST) and np.array_equal(pixels[:768, 3072:], SECOND[:768, :768])
    apart = [
        count(save_ome(tmp_path / f"{n}.ome.tif", (p, 0.5, ""))) for n, p in enumerate((FIRST, SECOND[:768, :768]))
    ]
    assert count(path) == sum(apart) and "2 scenes" in slide_notes(slide)[0]
    assert slide.fingerprint == digest_of([sampled_digest(path)], 2048, 1536)  # as 0.1.0 saved its annotations


def test_pages_of_one_size_are_scenes_if_they_differ_and_focal_planes_if_not(tmp_path):
    pages = [cv2.GaussianBlur(FIRST, (0, 0), 3), FIRST, FIRST[::-1, ::-1]]
    tifffile.imwrite(path := tmp_path / "a.tif", np.array(pages), tile=(256, 256), photometric="rgb")
    slide = open_slide(path)
    assert np.array_equal(whole(slide)[:, :2048], FIRST) and np.array_equal(whole(slide)[:, 3072:], pages[2])


def test_photographs_and_reduced_copies_are_no_scenes_and_lend_no_scale(tmp_path):
    half = cv2.resize(FIRST, (1024, 768), interpolation=cv2.INTER_AREA)
    others = [
        (FIRST[:300], 1.0, "macro"),
        (SECOND, 0.5, "label image"),
        (SECOND[:400, :400], None, ""),
        (half, 1.0, ""),
    ]
    slide = open_slide(save_ome(tmp_path / "a.ome.tif", others[0], (FIRST, 0.5, "scan"), *others[1:]))
    assert slide.mpp == 0.5 and np.array_equal(whole(slide), FIRST)
    assert ["1 other image" in note for note in slide_notes(slide)] == [True]


@pytest.mark.parametrize("kind", ["ome", "aperio"])
def test_a_z_stack_gives_its_sharpest_plane_and_says_so(tmp_path, model, kind):
    planes = [cv2.GaussianBlur(FIRST, (0, 0), 4), FIRST, cv2.GaussianBlur(FIRST, (0, 0), 1)]
    if kind == "ome":
        path = save_ome(tmp_path / "a.ome.tif", (np.array(planes), 0.5, ""))
    else:
        with tifffile.TiffWriter(path := tmp_path / "a.svs") as tiff:
            for plane in planes:
                tiff.write(plane, tile=(240, 240), description="Aperio\n|MPP = 0.5", metadata=None)
    result = analyse(path, model)
    assert np.array_equal(whole(result.slide), FIRST) and result.call == "HGSC"
    assert "The file holds 3 focal planes. The sharpest, number 2, is used." in result.notes


@pytest.mark.parametrize("stored", ["RGB", "YCbCr"])
def test_tiles_that_are_tagged_rgb_and_carry_a_jfif_header(tmp_path, stored):
    pixels, content = FIRST[512:752, 768:1008], io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=95, subsampling=0, keep_rgb=stored == "RGB")
    tile = content.getvalue()
    if stored == "RGB":
        tile = tile[:2] + b"\xff\xe0\x00\x10JFIF\0\1\1\0\0\1\0\1\0\0" + tile[2:]
    options = {"shape": pixels.shape, "dtype": np.uint8, "tile": (240, 240), "compression": "jpeg", "metadata": None}
    tifffile.imwrite(path := tmp_path / "a.svs", iter([tile]), description="Aperio\n", subsampling=(1, 1), **options)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(2)
    ours = whole(open_slide(path))
    assert np.abs(ours.astype(int) - pixels).mean() < 2
    if stored == "RGB":
        assert np.array_equal(ours, np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (240, 240)))[..., :3])


@pytest.mark.parametrize("name", ["a.svs", "a.tif", "a.png"])
def test_people_see_true_colours_and_extractors_the_stored_ones(tmp_path, name):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    if name == "a.png":
        Image.fromarray(SECOND).save(tmp_path / name, icc_profile=swapped)
    else:
        description = "Aperio\n" if name == "a.svs" else None
        tifffile.imwrite(tmp_path / name, SECOND, tile=(256, 256), iccprofile=swapped, description=description)
    slide, true = open_slide(tmp_path / name, 0.5), SECOND[..., ::-1].astype(int)
    patches = finish(find_patches(slide))
    x, y = patches.corners[9]
    assert np.array_equal(read_patch(slide, x, y, 256), SECOND[y : y + 256, x : x + 256])
    assert np.abs(patch_pictures(slide, patches, [9])[9] - true[y : y + 256, x : x + 256]).max() <= 2
    assert np.abs(zoom_levels(slide)[0][:512] - true[:512]).max() <= 2
    assert finish(thumbnail(slide, 300)).mean(axis=(0, 1)) == pytest.approx(true.mean(axis=(0, 1)), abs=1)


def save_dicom(path, pixels, series="1.2.3", photometric="RGB", kind="1.2.840.10008.5.1.4.1.1.77.1.6"):
    rows, columns = pixels.shape[0] // 256, pixels.shape[1] // 256
    tiles = pixels.reshape(rows, 256, columns, 256, 3).swapaxes(1, 2).reshape(-1, 256, 256, 3)
    data, measures, shared = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    data.set_pixel_data(tiles, "RGB", 8)
    data.SOPClassUID, data.SeriesInstanceUID, data.PhotometricInterpretation = kind, series, photometric
    data.ImageType, data.DimensionOrganizationType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"], "TILED_FULL"
    data.TotalPixelMatrixRows, data.TotalPixelMatrixColumns = pixels.shape[:2]
    measures.PixelSpacing = [0.0005, 0.0005]
    shared.PixelMeasuresSequence = [measures]
    data.SharedFunctionalGroupsSequence = [shared]
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def test_two_dicom_series_of_one_uid_never_share_features(tmp_path, tiny):
    slides = [open_slide(save_dicom(tmp_path / n / "1.dcm", p)) for n, p in (("a", SECOND), ("b", SECOND[::-1]))]
    first, second = (finish(extract(slide, [tiny.spec]))[0] for slide in slides)
    assert not np.array_equal(first.features, second.features)


@pytest.mark.parametrize("place", ["1.dcm", "DICOM/0001/IM1"])
def test_an_index_and_other_dicom_files_are_no_slides(tmp_path, place):
    save_dicom(tmp_path / "case" / place, SECOND)
    save_dicom(tmp_path / "case/DICOMDIR", SECOND[:256, :256], "1.2.4", kind="1.2.840.10008.1.3.10")
    save_dicom(tmp_path / "case/photo.dcm", SECOND[:256, :256], "1.2.5", kind="1.2.840.10008.5.1.4.1.1.7")
    assert list_slides([tmp_path]) == list_slides([tmp_path / "case"]) == [tmp_path / "case"]
    assert np.array_equal(whole(open_slide(tmp_path / "case")), SECOND)


def test_a_series_that_openslide_refuses_is_one_slide_with_the_cause(tmp_path):
    for number in range(3):
        save_dicom(tmp_path / f"{number}.dcm", SECOND[:512, :512], photometric="YBR_FULL")
    assert list_slides([tmp_path]) == [tmp_path]
    with pytest.raises(OvascopeError, match=r"(?i)photometric.*YBR_FULL"):
        open_slide(tmp_path)


def test_each_bad_file_costs_one_slide_and_is_named(ovascope, model, slide, tmp_path):
    with tifffile.TiffFile(ring := shutil.copy(slide, slide.with_name("loop.svs")), mode="r+b") as tiff:
        first, last = tiff.pages[0].offset, tiff.pages.next_page_offset
        tiff.filehandle.seek(last)
        tiff.filehandle.write(struct.pack("<I", first))
    tifffile.imwrite(empty := slide.with_name("empty.tif"), SECOND, tile=(256, 256), metadata=None)
    with tifffile.TiffFile(empty, mode="r+b") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(0)
    slide.with_name("link.svs").symlink_to(tmp_path / "gone.svs")
    os.mkfifo(slide.with_name("pipe.svs"))
    run = ovascope("predict", slide.parent, "--model", model, "--out", tmp_path / "out", "--workers", 1)
    rows = {row["slide"]: row["call"] or row["reason"] for row in read_table(tmp_path / "out/predictions.csv")}
    assert run.status == 1 and rows["new"] == "HGSC"
    causes = {ring.stem: "form a ring", "empty": "no pixels", "link": "gone.svs, which does not", "pipe": "a pipe"}
    assert all(cause in rows[name] and f"{name}." in rows[name] for name, cause in causes.items())


_BREAKING_READER = """
import os, sys, time
if "ovascope.slides.reader_process" in sys.orig_argv:
    import openslide
    def breaking(method, when):
        def run(self, *arguments):
            name = str(getattr(self, "_filename", arguments[0]))
            if f"crash-{when}" in name:
                os.abort()
            if f"hang-{when}" in name:
                time.sleep(600)
            return method(self, *arguments)
        return run
    openslide.OpenSlide.__init__ = breaking(openslide.OpenSlide.__init__, "open")
    openslide.OpenSlide.read_region = breaking(openslide.OpenSlide.read_region, "read")
"""


def test_a_reader_that_crashes_or_hangs_costs_one_slide(ovascope, model, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(_BREAKING_READER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(isolation, "_idle", [])
    monkeypatch.setenv("OVASCOPE_READER_SECONDS", "4")
    for seed, name in enumerate(["crash-open", "crash-read", "good", "hang-open", "hang-read", "well"]):
        save_dicom(tmp_path / "in" / name / "1.dcm", section(seed=100)[0], f"1.2.{seed}")
    run = ovascope("predict", tmp_path / "in", "--model", model, "--out", tmp_path / "out", "--workers", 1)
    rows = read_table(tmp_path / "out/predictions.csv")
    assert run.status == 1 and [row["call"] for row in rows] == ["", "", "HGSC", "", "", "HGSC"]
    assert all("crashed its reader" in row["reason"] for row in rows[:2])
    assert all("waiting for 4 s" in row["reason"] for row in rows[3:5])


def test_readers_are_reused_and_end_with_the_program(tmp_path):
    paths = [drawn_slide(tmp_path / "a.svs"), save_slide(tmp_path / "b.svs", SECOND, compression="lzw")] * 4
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import os, sys, ovascope, psutil\n"
        "for path in sys.argv[1:]:\n"
        "    ovascope.open_slide(path).source.read(0, 0, 0, 9, 9)\n"
        "print(*(child.pid for child in psutil.Process().children()), flush=True)\n"
        "os._exit(0)"
    )
    (reader,) = map(int, subprocess.check_output([sys.executable, script, *paths], timeout=120).split())
    for _ in range(600):
        if not psutil.pid_exists(reader) or psutil.Process(reader).status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    pytest.fail("The reader outlived its program.")
