"""An RTSP camera: MediaMTX on loopback, fed H.264 or H.265."""

import contextlib
import shutil
import socket
import subprocess
import threading
import time

import av
import pytest


class RtspCamera:
    def __init__(self, folder, codec="libx264"):
        if not shutil.which("mediamtx"):
            pytest.skip("mediamtx is not on the path: conda-forge has it")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url, self._codec, self._file = f"rtsp://{self.address}/main", codec, folder / "mtx.yml"
        others = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
        self._file.write_text(
            f"logLevel: error\nrtspAddress: {self.address}\nrtspTransports: [tcp]\n{others}"
            "paths:\n  all_others:\n"
        )

    @contextlib.contextmanager
    def showing(self, image):
        server, stop = subprocess.Popen(["mediamtx", self._file]), threading.Event()
        thread = threading.Thread(target=self._feed, args=(image, stop))
        thread.start()
        try:
            yield
        finally:
            server.kill()
            server.wait()
            stop.set()
            thread.join()

    def _feed(self, image, stop):
        quick = {"preset": "ultrafast", "tune": "zerolatency", "g": "10"}
        while not stop.wait(0.1):
            with (
                contextlib.suppress(av.FFmpegError),
                av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as container,
            ):
                stream = container.add_stream(self._codec, rate=20, options=quick)
                stream.height, stream.width = image.shape[:2]
                start_s, count = time.monotonic(), 0
                while not stop.wait(start_s + count / 20 - time.monotonic()):
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
                    count += 1
