import json
import struct
import unicodedata
import zlib

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from helpers import DATA, real_files, save_slide, section
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ovascope import OvascopeError, open_slide
from ovascope.core.progress import finish
from ovascope.slides import zoom
from ovascope.slides.opening import list_slides
from ovascope.slides.patches import Patches
from ovascope.slides.pyramid import build_pyramid, needs_pyramid
from ovascope.slides.tiling import find_patches, patch_size, read_patch, slide_notes
from ovascope.slides.tissue import tissue_masks
from ovascope.slides.zoom import zoom_levels

PIXELS = section()[0][:1270, :1531]
OME = {"axes": "YXS", "PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
WRITERS = {
    "flat.PNG": lambda path: Image.fromarray(PIXELS).save(path),
    "caf\udce9.png": lambda path: Image.fromarray(PIXELS).save(path),
    "deep.png": lambda path: cv2.imwrite(str(path), PIXELS[..., ::-1].astype(np.uint16) * 257),
    "plain.tif": lambda path: tifffile.imwrite(path, PIXELS),
    "strips.tif": lambda path: tifffile.imwrite(path, PIXELS, compression="lzw", rowsperstrip=37),
    "planes.tif": lambda path: tifffile.imwrite(path, PIXELS.transpose(2, 0, 1), photometric="rgb", tile=(128, 128)),
    "deep.tif": lambda path: tifffile.imwrite(path, PIXELS.astype(np.uint16) * 257, byteorder=">"),
    "é cole [1].TIFF": lambda path: tifffile.imwrite(path, PIXELS, compression="zstd", tile=(256, 256)),
    "one.ome.tif": lambda path: tifffile.imwrite(path, PIXELS, tile=(256, 256), metadata=OME),
    "lossless.svs": lambda path: save_slide(path, PIXELS, compression="lzw", levels=(1,)),
}


def whole(slide):
    return slide.source.read(0, 0, 0, slide.width, slide.height)


@pytest.mark.parametrize("name", WRITERS)
def test_every_lossless_format_gives_the_same_pixels_and_patches(tmp_path, name):
    WRITERS[name](tmp_path / name)
    with open_slide(tmp_path / name, 0.5) as slide:
        assert np.array_equal(read_patch(slide, 512, 768, 256), PIXELS[768:1024, 512:768])
        assert np.array_equal(whole(slide), PIXELS)
        reference = open_slide(save_slide(tmp_path / "reference.svs", PIXELS, compression=None, levels=(1,)))
        assert np.array_equal(finish(find_patches(slide)).corners, finish(find_patches(reference)).corners)


@pytest.mark.parametrize(
    ("facts", "mpp", "note"),
    [
        ("|MPP = 0.25|AppMag = 20", 0.25, ""),
        ("|AppMag = 40", 0.25, "40x objective"),
        ("|MPP = 0.00499", None, ""),
        ("|MPP = 352.8|AppMag = 20", 0.5, "20x objective"),
        ("|MPP = 0.9", 0.9, "enlarged"),
    ],
)
def test_scale(tmp_path, facts, mpp, note):
    slide = open_slide(save_slide(tmp_path / "a.svs", PIXELS[:300, :300], facts=facts))
    assert slide.mpp == mpp
    assert note in "".join(slide_notes(slide)) and bool(note) == bool(slide_notes(slide))


def test_scale_of_ome_and_of_a_picture_at_72_dpi(tmp_path, ovascope):
    WRITERS["one.ome.tif"](tmp_path / "a.ome.tif")
    assert open_slide(tmp_path / "a.ome.tif").mpp == 0.5
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", dpi=(72, 72))
    facts = json.loads(ovascope("info", tmp_path / "a.jpg", "--json").out)
    assert (facts["width"], facts["height"], facts["mpp"], facts["patches"]) == (1531, 1270, None, None)
    assert json.loads(ovascope("info", tmp_path / "a.jpg", "--json", "--mpp", 0.5).out)["patches"] > 10


@pytest.mark.parametrize(
    ("mpp", "size"), [(0.5, 256), (0.48, 256), (0.46, 278), (0.25, 512), (0.125, 1024), (1.0, 128)]
)
def test_patch_size(tmp_path, mpp, size):
    assert patch_size(open_slide(save_slide(tmp_path / "a.svs", PIXELS[:400, :400], mpp))) == size


def test_a_coarse_scan_is_refused(tmp_path):
    with pytest.raises(OvascopeError, match="too coarse"):
        patch_size(open_slide(save_slide(tmp_path / "a.svs", PIXELS, 1.1)))


@pytest.mark.parametrize("levels", [(1,), (1, 2), (1, 4)])
def test_the_same_tissue_at_40x_gives_the_same_patches(tmp_path, levels):
    low = open_slide(save_slide(tmp_path / "20.svs", PIXELS, 0.5, (1,), None))
    high = open_slide(save_slide(tmp_path / "40.svs", PIXELS.repeat(2, 0).repeat(2, 1), 0.25, levels, None))
    assert np.array_equal(finish(find_patches(high)).corners, 2 * finish(find_patches(low)).corners)
    assert np.array_equal(read_patch(high, 1024, 512, 512), read_patch(low, 512, 256, 256))


def test_levels_whose_factor_is_no_whole_number(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for level in (PIXELS, cv2.resize(PIXELS, (612, 508), interpolation=cv2.INTER_AREA)):
            tiff.write(level, tile=(128, 128), metadata=None)
    slide = open_slide(tmp_path / "a.tif", 0.2)
    assert slide.source.levels[1].downsample == pytest.approx(2.5, abs=0.01) and patch_size(slide) == 640
    expected = cv2.resize(PIXELS[:640, 640:1280], (256, 256), interpolation=cv2.INTER_AREA)
    assert np.abs(read_patch(slide, 640, 0, 640).astype(int) - expected).mean() < 4


@pytest.mark.parametrize("ground", [(0, 0, 0, 255), (200, 0, 90, 0)])
def test_black_and_transparent_ground_is_white_glass(tmp_path, ground):
    image = np.full((1024, 1024, 4), ground, np.uint8)
    image[:, :640] = (150, 90, 170, 255)
    Image.fromarray(image).save(tmp_path / "a.png")
    slide = open_slide(tmp_path / "a.png", 0.5)
    assert set(finish(find_patches(slide)).corners[:, 0]) == {0, 256, 512}
    patch = read_patch(slide, 512, 0, 256)
    assert (patch[:, 128:] == 255).all() and (patch[:, :128] == (150, 90, 170)).all()


@pytest.mark.parametrize(
    ("colour", "stays"),
    [
        ((40, 110, 190), False),
        ((20, 90, 80), False),
        ((205, 20, 20), False),
        ((35, 33, 38), False),
        ((60, 25, 110), True),
        ((190, 45, 85), True),
    ],
    ids=["blue", "green", "red", "black", "dark tumour", "blood"],
)
def test_ink_goes_and_tissue_stays(colour, stays):
    overview = np.full((90, 90, 3), (225, 160, 200), np.uint8)
    overview[:, 30:60] = colour
    assert (tissue_masks(overview, "default").tissue[:, 30:60] == stays).all()
    assert tissue_masks(overview, "default").tissue[:, :25].all() and tissue_masks(overview, "paper").tissue.all()


@pytest.mark.parametrize("kind", ["grey", "grey as colour", "fluorescence", "channels"])
def test_what_is_not_brightfield_can_be_viewed_but_not_tiled(tmp_path, kind):
    green = PIXELS[..., 1]
    image = {
        "grey": green,
        "grey as colour": np.dstack([green] * 3),
        "fluorescence": np.dstack([green * 0, green * 0, 255 - green]),
    }.get(kind)
    if image is None:
        tifffile.imwrite(
            tmp_path / "a.ome.tif", PIXELS.transpose(2, 0, 1), photometric="minisblack", metadata={"axes": "CYX"}
        )
    else:
        tifffile.imwrite(tmp_path / "a.ome.tif", image)
    slide = open_slide(tmp_path / "a.ome.tif", 0.5)
    assert np.asarray(zoom_levels(slide)[1]).std() > 5
    with pytest.raises(OvascopeError, match="only H&E"):
        finish(find_patches(slide))


@pytest.mark.parametrize("name", ["flat.PNG", "strips.tif", "lossless.svs", "é cole [1].TIFF"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(OvascopeError, match=r"copied whole|damaged"):
        finish(find_patches(open_slide(path, 0.5)))


def test_leica_scn_places_its_scan_within_the_glass(tmp_path):
    size = 'sizeX="1531" sizeY="1270"'
    scan = (
        f'<image><creationDate>2020-01-01T00:00:00Z</creationDate><device model="a" version="1"/>'
        f'<pixels {size}><dimension {size} r="0" ifd="0"/></pixels>'
        '<view sizeX="765500" sizeY="635000" offsetX="256000" offsetY="128000"/>'
        "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
        "<numericalAperture>0.7</numericalAperture><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings></image>"
    )
    text = '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
    text += f'<collection sizeX="2000000" sizeY="1000000">{scan}</collection></scn>'
    options = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter", "compression": "lzw", "metadata": None}
    tifffile.imwrite(tmp_path / "a.scn", PIXELS, tile=(256, 256), bigtiff=True, description=text, **options)
    slide = open_slide(tmp_path / "a.scn")
    assert (slide.width, slide.mpp, slide.source.origin) == (4000, 0.5, (512, 256))
    assert np.array_equal(read_patch(slide, 1024, 768, 256), PIXELS[512:768, 512:768])
    assert (read_patch(slide, 0, 0, 256) == 255).all()


def test_an_absurd_size_is_refused(tmp_path):
    Image.fromarray(PIXELS[:8, :8]).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 900_000, 900_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(OvascopeError, match="limits"):
        open_slide(path)


def test_pyramid_is_lossless_reused_and_never_half_made(tmp_path, own_folders):
    WRITERS["flat.PNG"](path := tmp_path / "a.png")
    streamed = finish(find_patches(open_slide(path, 0.5)))
    job = build_pyramid(open_slide(path))
    next(job), next(job), job.close()
    assert needs_pyramid(open_slide(path)) and not list((own_folders / "cache/pyramids").iterdir())
    finish(build_pyramid(open_slide(path)))
    slide = open_slide(path, 0.5)
    assert not needs_pyramid(slide) and np.array_equal(whole(slide), PIXELS)
    assert np.array_equal(finish(find_patches(slide)).corners, streamed.corners)
    quarter = cv2.resize(PIXELS[:1200, :1200], (300, 300), interpolation=cv2.INTER_AREA)
    assert np.abs(slide.source.read(1, 0, 0, 300, 300).astype(int) - quarter).max() <= 1


def test_zoom_levels_slice_like_arrays(tmp_path):
    levels = zoom_levels(open_slide(save_slide(tmp_path / "a.svs", PIXELS, compression=None)))
    assert [level.shape for level in levels] == [(1270, 1531, 3), (635, 766, 3)]

    @given(st.slices(1270).filter(lambda s: (s.step or 1) > 0), st.slices(1531).filter(lambda s: (s.step or 1) > 0))
    def check(rows, columns):
        assert np.array_equal(levels[0][rows, columns], PIXELS[rows, columns])

    check()


def test_tiles_round_the_view_are_read_before_they_are_asked_for(tmp_path, monkeypatch):
    slide = open_slide(save_slide(tmp_path / "a.svs", PIXELS, compression=None))
    level = zoom_levels(slide)[0]
    assert np.array_equal(level[:256, :256], PIXELS[:256, :256])
    level.read_around()
    zoom._scout.submit(lambda: None).result()
    monkeypatch.setattr(slide, "read", None)
    assert np.array_equal(level[300:900, 300:900], PIXELS[300:900, 300:900])


def test_patches_off_the_grid_are_painted_where_they_lie():
    raster = Patches(np.array([[100, 40], [484, 104]]), 256).raster(np.array([0.25, 0.75]))
    assert (raster.x, raster.y, raster.cell) == (100, 40, 64)
    assert (raster.values[:4, :4] == 0.25).all() and (raster.values[1:, 6:] == 0.75).all()
    assert np.isfinite(raster.values).sum() == 32


def test_a_folder_stands_for_its_slides_and_names_must_differ(tmp_path):
    for name in ("a.SVS", "a.png", "b_mask.png", "b.png", "._c.svs", "notes.txt", "other/A.ndpi"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in list_slides([tmp_path])] == ["a.SVS", "b.png"]
    with pytest.raises(OvascopeError, match="one name"):
        list_slides([tmp_path, tmp_path / "other"])


def test_identity_follows_content_not_name(tmp_path):
    first, moved = (save_slide(tmp_path / name, PIXELS) for name in ("a.svs", unicodedata.normalize("NFD", "é.svs")))
    other = save_slide(tmp_path / "x" / "a.svs", PIXELS[::-1])
    digests = [(slide.fingerprint, finish(slide.digest())) for slide in map(open_slide, (first, moved, other))]
    assert digests[0] == digests[1] and not set(digests[0]) & set(digests[2])


@real_files
@pytest.mark.parametrize(
    ("name", "mpp", "patches"),
    [
        ("CMU-1-Small-Region.svs", 0.499, 45),
        ("dicom", 0.499, 45),
        ("1065626.svs", 0.5026, 7),
        ("CMU-1-Small-Region.jpeg.tiff", None, None),
        ("CMU-1-Small-Region.webp.tiff", None, None),
        ("tcga-cr-7395-01a-01-ts1.svs", None, None),
        ("test3-TRITC 2 (560).ndpi", 0.2282, None),
    ],
)
def test_real_slides(ovascope, name, mpp, patches):
    facts = json.loads(ovascope("info", DATA / "slides" / name, "--json").out)
    assert (facts["mpp"], facts["patches"]) == (pytest.approx(mpp, abs=1e-4), patches)


@real_files
def test_pixels_agree_with_openslide_on_every_real_slide_that_it_opens():
    names = ("CMU-1-Small-Region.svs", "CMU-1-Small-Region.jpeg.tiff", "1065626.svs", "tcga-cr-7395-01a-01-ts1.svs")
    for path in (DATA / "slides" / name for name in names):
        theirs = np.asarray(openslide.OpenSlide(path).read_region((700, 900), 0, (900, 700)))[..., :3]
        assert np.array_equal(open_slide(path).source.read(0, 700, 900, 900, 700), theirs), path.name


@real_files
def test_a_dicom_series_is_one_slide_by_any_of_its_files():
    folder = DATA / "slides/dicom"
    assert list_slides([folder]) == [folder]
    assert len({finish(open_slide(path).digest()) for path in (folder, *folder.iterdir())}) == 1
    webp = whole(open_slide(DATA / "slides/CMU-1-Small-Region.webp.tiff"))
    assert np.abs(whole(open_slide(folder)).astype(int) - webp).mean() < 6
