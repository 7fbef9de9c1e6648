import itertools
import json
import math
import subprocess
import sys

import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodscout.cli import main
from floodscout_core.errors import InputError
from link_sim.channel import Channel
from link_sim.geodesy import GeodeticPoint
from link_sim.settings import LinkSettings
from link_sim.simulated_channel import SimulatedChannel

# Tables III and IV: kilobytes, and milliseconds at 100, 150, 200 and 250 m.
PAPER = {
    14.441: (6.692, 6.698, 6.704, 6.717),
    7.004: (3.246, 3.249, 3.251, 3.258),
    2.119: (0.982, 0.983, 0.984, 0.986),
    1.945: (0.901, 0.902, 0.903, 0.905),
    177.78: (82.384, 82.460, 82.537, 82.690),
    19.373: (8.973, 8.986, 8.994, 9.011),
    27.559: (12.770, 12.782, 12.794, 12.818),
    13.728: (6.361, 6.367, 6.373, 6.385),
}


def budget(capsys, *arguments):
    assert main(["link", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("kilobytes", PAPER)
def test_the_papers_tables_are_an_eighth_of_the_real_time(kilobytes, capsys):
    for altitude, printed in zip((100, 150, 200, 250), PAPER[kilobytes], strict=True):
        found = budget(capsys, "--bytes", round(1000 * kilobytes), "--altitude-m", altitude)
        assert found["latency_ms"] / 8 == pytest.approx(printed, rel=0.003)


def test_a_photo_takes_53_5_ms(capsys):
    found = budget(capsys, "--bytes", 14441, "--altitude-m", 100)
    assert round(found["latency_ms"], 1) == 53.5
    assert found["rate_bit_s"] == pytest.approx(2.1576e6, rel=1e-4)


def test_a_preset_caps_the_rate_and_distance_can_lower_it(capsys):
    assert budget(capsys, "--preset", "meshtastic")["rate_bit_s"] == 1070
    assert budget(capsys, "--preset", "sik", "--bytes", 500)["latency_ms"] == 500
    assert budget(capsys, "--preset", "sik", "--distance-m", 1e6)["rate_bit_s"] < 100


def test_no_distance_counts_as_a_metre(capsys):
    found = budget(capsys, "--distance-m", 0, "--altitude-m", 20)
    assert (found["distance_m"], round(found["snr_db"])) == (1, 74)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--bandwidth-hz 0", "bandwidth_hz must be"),
        ("--altitude-m nan", "altitude_m must be"),
        ("--distance-m inf", "distance_m must be"),
        ("--bytes -1", "bytes must be"),
        ("--plot budget.txt", ".png"),
    ],
)
def test_impossible_parameters_are_named(arguments, cause, capsys):
    assert main(["link", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err


@given(st.data())
def test_every_allowed_channel_has_a_finite_latency(data):
    ends = {
        name: data.draw(st.sampled_from(spec.bounds))
        for name, spec in Channel.options().items()
        if spec.bounds
    }
    assert 0 < Channel(**ends).budget().latency_s(1) < math.inf


def test_it_prints_and_plots_without_torch(tmp_path):
    code = "import sys; from floodscout.cli import main; main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "link", "--plot", tmp_path / "budget.png"]
    printed = subprocess.check_output(command, text=True)
    assert "53.5 ms" in printed and "at 250 m" in printed
    assert len(PIL.Image.open(tmp_path / "budget.png").getcolors(10**6)) > 50
    assert main(["link", "--plot", str(tmp_path / "budget.png")]) == 2


def test_packets_wait_their_turn_and_then_travel():
    path = SimulatedChannel(
        LinkSettings(max_rate_bit_s=8000, east_m=2_995_424.58, north_m=0, power_w=1e4)
    )
    path.offer("a", 500, 10.0)
    path.offer("b", 250, 10.1)
    arrivals = {time_s: path.arrivals(time_s) for time_s in (10.509, 10.511, 10.759, 10.761)}
    assert list(arrivals.values()) == [[], ["a"], [], ["b"]]
    assert path.latency_s == pytest.approx(0.66)


def test_the_rate_follows_the_drone():
    path = SimulatedChannel(LinkSettings())
    path.drone = (-2500, 100, 20)
    path.offer("near", 14441, 0.0)
    assert path.arrivals(1.0) == ["near"]
    assert path.latency_s == pytest.approx(8 * 14441 / 1e6 / math.log2(1 + 2512), rel=1e-3)


def test_the_queue_and_the_packet_size_are_bounded():
    path = SimulatedChannel(LinkSettings(preset="meshtastic", queue_s=3))
    path.offer("large", 234, 0.0)
    for index in range(100):
        path.offer(index, 128, 0.0)
    assert path.arrivals(100.0) == [0, 1, 2, 3]
    assert (path.counts.too_large, path.counts.overflowed) == (1, 96)


def fates(count=40_000, **options):
    path = SimulatedChannel(LinkSettings(**options))
    for index in range(count):
        path.offer(index, 100, index / 100)
    arrived = set(path.arrivals(count))
    return [index in arrived for index in range(count)]


@pytest.mark.parametrize(("loss", "burst"), [(0.1, 4), (0.3, 1), (0.9, 20)])
def test_losses_have_the_set_share_and_burst_length(loss, burst):
    runs = [
        len(list(run))
        for ok, run in itertools.groupby(fates(loss=loss, burst_packets=burst))
        if not ok
    ]
    assert sum(runs) / 40_000 == pytest.approx(loss, abs=0.015)
    assert sum(runs) / len(runs) == pytest.approx(burst, rel=0.1)


def test_losses_are_seeded_and_can_be_total():
    assert fates(500, loss=0.2) == fates(500, loss=0.2) != fates(500, loss=0.2, seed=1)
    assert not any(fates(500, loss=1.0))


@pytest.mark.parametrize("text", ["1-2, 3.5-4", " 1 - 2;3.5 to 4 ", "1s\u20132s, 3.5-4.0,"])
def test_outages_lose_all(text):
    lost = [index for index, ok in enumerate(fates(500, outages=text)) if not ok]
    assert lost == [*range(100, 200), *range(350, 400)]


@given(st.text("0123456789-,;. sto", max_size=20))
def test_outages_and_origins_parse_or_are_refused(text):
    for name in ("outages", "origin"):
        try:
            settings = LinkSettings(**{name: text})
        except InputError as error:
            assert name in str(error)
        else:
            assert all(0 <= start < end for start, end in settings.outage_spans())


@pytest.mark.parametrize("start_s", [0.0, 1.8e9])
def test_a_looping_clock_starts_the_outages_over(start_s):
    path = SimulatedChannel(LinkSettings(outages="1-2"))
    path.arrivals(0.0)  # before the first message on /clock
    for _ in range(2):
        for time_s in (0.0, 1.5, 2.5):
            path.offer(time_s, 10, start_s + time_s)
        assert path.arrivals(start_s + 3) == [0.0, 2.5]


def test_places_become_metres():
    origin = GeodeticPoint(45.0, 179.9999, 100.0)
    assert GeodeticPoint(45.001, 179.9999, 150).seen_from(origin) == pytest.approx(
        (0, 111.13, 50), abs=0.01
    )
    assert GeodeticPoint(45, -179.9991, 100).seen_from(origin) == pytest.approx(
        (78.85, 0, 0), abs=0.01
    )
