from floodscout_core.runtime.health import Level
from floodscout_core.runtime.monitor import Monitor


def test_health_follows_images_and_masks():
    monitor = Monitor("/image", now_s=100)

    def health(now_s):
        return monitor.health(now_s, dropped=0)

    assert health(101).level is Level.OK
    assert (health(104).level, health(104).message[:19]) == (Level.ERROR, "no images on /image")
    for now_s in range(105, 110):
        monitor.heard(now_s)
    assert (health(109).level, "stuck" in health(109).message) == (Level.ERROR, True)
    monitor.reject("bad encoding", 109)
    assert (health(109).level, "bad encoding" in health(109).message) == (Level.ERROR, True)
    monitor.accept({"latency_ms": 5})
    assert health(109).level is Level.WARN
    monitor.heard(113)
    assert (health(113).level, health(113).values["latency_ms"]) == (Level.OK, 5)
    monitor.accept({}, warning="the picture is blank")
    assert (health(113).level, "blank" in health(113).message) == (Level.WARN, True)


def test_dropped_frames_warn_while_they_go_on():
    monitor, levels = Monitor("/image", now_s=0), []
    for second in range(1, 12):
        for _ in range(30):
            monitor.heard(second)
        monitor.accept({})
        health = monitor.health(second, dropped=20 * min(second, 3))
        levels.append(health.level)
    assert levels == [Level.WARN] * 7 + [Level.OK] * 4 and health.values["rate_hz"] == 30
