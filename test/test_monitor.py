from floodscout import Segmenter
from floodscout_core.health import Level
from scenes import blue_is_water, ground
from ttr_segmentation.monitor import Monitor


def test_health_follows_images_and_masks():
    monitor, segmenter = Monitor("/image", now_s=100), Segmenter(model=blue_is_water())

    def health(now_s):
        return monitor.health(now_s, dropped=0)

    assert health(101).level is Level.OK
    assert (health(104).level, health(104).message[:19]) == (Level.ERROR, "no images on /image")
    for now_s in range(105, 110):
        monitor.heard(now_s)
    assert (health(109).level, "stuck" in health(109).message) == (Level.ERROR, True)
    monitor.reject("bad encoding", 109)
    assert (health(109).level, "bad encoding" in health(109).message) == (Level.ERROR, True)
    monitor.accept(segmenter.segment(ground(64, 64)))
    assert health(109).level is Level.WARN
    monitor.heard(113)
    assert health(113).level is Level.OK
    monitor.accept(segmenter.segment(ground(64, 64) * 0))
    assert (health(113).level, "blank" in health(113).message) == (Level.WARN, True)
