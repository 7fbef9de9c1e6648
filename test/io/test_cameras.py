import contextlib
import json
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError
from floodscout_core.geometry.camera import Camera
from floodscout_core.geometry.lens import Lens, LensSettings, read_calibration
from floodscout_core.images.encodings import decode_image
from floodscout_core.messages.from_msg import camera_from_info
from floodscout_core.messages.to_msg import camera_info_fields
from floodscout_io.cameras.stream import without_secrets
from floodscout_io.recordings.bags.types import build

WIDTH, HEIGHT = 96, 64
PICTURE = cv2.resize(
    np.array([[[200, 40, 30], [40, 190, 60]], [[30, 60, 210], [120] * 3]], "u1"), (WIDTH, HEIGHT)
)
FFMPEG_NAMES = {
    "rgb8": "rgb24",
    "bgr8": "bgr24",
    "rgba8": "rgba",
    "bgra8": "bgra",
    "rgb16": "rgb48le",
    "bgra16": "bgra64be",
    "mono8": "gray",
    "mono16": "gray16be",
    "yuv422": "uyvy422",
    "uyvy": "uyvy422",
    "yuv422_yuy2": "yuyv422",
    "yuyv": "yuyv422",
    "nv12": "nv12",
    "nv21": "nv21",
    "nv24": "nv24",
}
BAYER = [f"bayer_{order}{bits}" for order in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)]
CAMERA = Camera(
    width=640,
    height=480,
    focal_px=(500.0, 501.0),
    centre_px=(319.5, 241.5),
    distortion=(-0.1, 0.02, 0, 0, 1e-5),
)


def raw(encoding, padding=0):
    """As FFmpeg lays it out, or as a sensor behind that colour filter sees it."""
    name, sizes = FFMPEG_NAMES.get(encoding, ""), [(HEIGHT, WIDTH)]
    if not name:
        channels = np.tile(np.reshape(["rgb".index(c) for c in encoding[6:10]], (2, 2)), (32, 48))
        mosaic = np.take_along_axis(PICTURE, channels[..., None], 2)[..., 0]
        planes = [mosaic if encoding.endswith("8") else (mosaic.astype("<u2") << 8).view("u1")]
    else:
        frame = av.VideoFrame.from_ndarray(PICTURE, "rgb24").reformat(format=name)
        if name.startswith("nv"):
            sizes.append((HEIGHT, 2 * WIDTH) if name == "nv24" else (HEIGHT // 2, WIDTH))
        else:
            sizes = [(HEIGHT, WIDTH * frame.format.padded_bits_per_pixel // 8)]
        planes = [
            np.frombuffer(plane, "u1").reshape(-1, plane.line_size)[:rows, :row]
            for plane, (rows, row) in zip(frame.planes, sizes, strict=True)
        ]
    step = planes[0].shape[1]
    padded = [np.pad(p, ((0, 0), (0, padding * p.shape[1] // step))).tobytes() for p in planes]
    return SimpleNamespace(
        width=WIDTH,
        height=HEIGHT,
        encoding=encoding,
        is_bigendian=name.endswith("be"),
        step=step + padding,
        data=b"".join(padded),
    )


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", [*FFMPEG_NAMES, *BAYER])
def test_every_encoding_gives_the_picture(encoding, padding):
    message, expected = raw(encoding, padding), PICTURE
    if "mono" in encoding:
        expected = cv2.cvtColor(cv2.cvtColor(PICTURE, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    image = decode_image(message)
    assert image.dtype == np.uint8 and cv2.absdiff(image, expected).mean() < 2
    message.data = message.data[:-1]
    with pytest.raises(InputError, match="correct the camera's driver"):
        decode_image(message)


def test_a_planar_step_may_be_all_the_bytes_over_the_height():
    message = raw("nv21")
    message.step = len(message.data) // HEIGHT
    assert (decode_image(message) == decode_image(raw("nv21"))).all()


@given(
    st.sampled_from([*FFMPEG_NAMES, *BAYER, "16UC1", "h264", ""]),
    st.sampled_from([0, 64, 65, 66, 2**32 - 1]),
    st.sampled_from([0, 64, 65]),
    st.sampled_from([0, 1, 1.5, 2, 3, 4, 8]),
    st.sampled_from([0, 1, 1.5, 3]),
)
def test_any_header_gives_a_picture_or_a_message(encoding, width, height, depth, planes):
    step = int(min(width, 100) * depth)
    fields = {"width": width, "height": height, "encoding": encoding, "is_bigendian": 0}
    message = SimpleNamespace(**fields, step=step, data=bytes(int(step * height * planes)))
    with contextlib.suppress(InputError):
        assert decode_image(message).shape == (height, width, 3)


def ros_calibration():
    return yaml.safe_dump(
        {
            "image_width": 640,
            "image_height": 480,
            "camera_matrix": {
                "rows": 3,
                "cols": 3,
                "data": [500, 0, 319.5, 0, 501, 241.5, 0, 0, 1],
            },
            "distortion_model": "plumb_bob",
            "distortion_coefficients": {"rows": 1, "cols": 5, "data": list(CAMERA.distortion)},
        }
    )


def test_calibrations_from_ros_and_from_opencv_read_alike(tmp_path):
    (tmp_path / "ros.yaml").write_text(ros_calibration(), encoding="utf-8-sig", newline="\r\n")
    file = cv2.FileStorage(str(tmp_path / "opencv.yml"), cv2.FILE_STORAGE_WRITE)
    file.write("image_width", 640)
    file.write("image_height", 480)
    file.write("camera_matrix", np.array([[500, 0, 319.5], [0, 501, 241.5], [0, 0, 1]]))
    file.write("distortion_coefficients", np.array([CAMERA.distortion]))
    file.release()
    assert read_calibration(f"file://{tmp_path}/ros.yaml") == CAMERA
    assert read_calibration(str(tmp_path / "opencv.yml")) == CAMERA


@given(st.integers(0, 250), st.integers(0, 30), st.text("[]{}:-&*a1.\n ", max_size=6))
def test_any_calibration_gives_a_camera_or_a_message(tmp_path_factory, start, length, text):
    path, whole = tmp_path_factory.mktemp("fuzz") / "a.yaml", ros_calibration()
    path.write_text(whole[:start] + text + whole[start + length :])
    try:
        assert min(read_calibration(str(path)).focal_px) > 0
    except InputError as error:
        assert str(path) in str(error) and "\n" not in str(error)


def test_geometry_follows_the_size_and_refuses_another_shape():
    lens = Lens(LensSettings())
    assert (lens.camera(640, 480), lens.source) == (None, "none")
    lens.reported = CAMERA
    half = lens.camera(320, 240)
    assert (half.focal_px, half.centre_px) == ((250, 250.5), (159.5, 120.5))
    with pytest.raises(InputError, match="camera_info is for 640x480, and the images are 1280x720"):
        lens.camera(1280, 720)
    wide = Lens(LensSettings(fov_deg=90)).camera(1280, 720)
    assert (wide.focal_px, wide.centre_px) == ((640, 640), (639.5, 359.5))


def test_camera_info_is_cropped_and_binned_as_the_images_are():
    fields, kind = camera_info_fields(CAMERA, {}), "sensor_msgs/msg/CameraInfo"
    assert camera_from_info(build(kind, fields)) == CAMERA
    assert camera_from_info(build(kind, {"width": 640, "height": 480})) is None
    roi = {"x_offset": 120, "y_offset": 40, "width": 400, "height": 400}
    camera = camera_from_info(build(kind, fields | {"roi": roi, "binning_x": 2, "binning_y": 2}))
    assert (camera.width, camera.focal_px[0], camera.centre_px) == (200, 250, (99.5, 100.5))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([500, 0, 319.5, 0, 501, 241.5, 0, 0, 1], "[500, 0, 0, 0, 501, 0, 319.5, 241.5, 1]"),
        (list(CAMERA.distortion), "[-0,1, 0,02, 0, 0, 0]"),
    ],
)
def test_a_transposed_matrix_and_decimal_commas_are_refused(tmp_path, old, new):
    text = json.dumps(yaml.safe_load(ros_calibration())).replace(json.dumps(old), new)
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match="row"):
        read_calibration(str(tmp_path / "a.yaml"))


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@h:554/x",
        "rtsp://admin:a@hunter2@h:554/x",
        "rtsp://h:554/user=admin&password=hunter2",
        "rtsp://h:554?u=a@b.c&pass=hunter2",
        "rtsp://admin:hunter2/a@h:554/x",
        "rtsp:/admin:hunter2@h/x",
    ],
)
def test_no_password_is_ever_shown(url):
    try:
        assert without_secrets(url) == "rtsp://h:554"
    except InputError as error:
        assert "hunter2" not in str(error)
