"""Nothing listens to the network without a key, unless its user says so. No test here listens."""

import re

import pytest

from floodscout import InputError
from floodscout.cli import main
from floodscout.launching.plan import plan
from floodscout_link.settings import RadioSettings
from floodscout_link.transports.address import check_key, open_transport
from scenes import ROOT

EVERYWHERE = "udpin:0.0.0.0:14570"


@pytest.fixture(autouse=True)
def _no_sockets(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("a socket was about to be opened")

    monkeypatch.setattr("floodscout_io.channels.address.Udp", refuse)


@pytest.mark.parametrize(
    "radio",
    [EVERYWHERE, "udpin:[::]:1", "udpin:0:1", " MAVLINK:UDPIN:192.0.2.1:1", "udpin:laptop:1"],
)
def test_beyond_loopback_it_takes_a_key_or_a_waiver(radio):
    with pytest.raises(InputError, match=r"key_file.*allow_unkeyed"):
        open_transport(RadioSettings(radio=radio), on_ground=True)
    check_key(RadioSettings(radio=radio, key_file="link.key"))
    check_key(RadioSettings(radio=radio, allow_unkeyed=True))


def test_the_commands_refuse_before_they_write(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for command in (["ground", "--page", "off"], ["send", "--store", "store"]):
        (tmp_path / "store").touch()
        assert main([*command, "--radio", f"mavlink:{EVERYWHERE}"]) == 2
        assert "key_file" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


@pytest.mark.parametrize(
    ("launch", "node"), [("ground", "ground_station"), ("onboard", "downlink")]
)
def test_a_launch_refuses_before_it_starts_a_node(tmp_path, launch, node):
    def parameters(**arguments):
        processes = plan(launch, arguments, config=ROOT / "config", scratch=tmp_path)
        return next(each.parameters for each in processes if each.name == node)

    radio, file = f"mavlink:{EVERYWHERE}", tmp_path / "mine.yaml"
    file.write_text(f"{node}:\n  ros__parameters:\n    radio: {radio}\n    allow_unkeyed: false\n")
    for arguments in {"radio": radio}, {"params_file": str(file)}:
        with pytest.raises(InputError, match="key_file"):
            parameters(**arguments)
        assert parameters(**arguments, allow_unkeyed="true")["allow_unkeyed"] is True
        assert parameters(**arguments, key_file="link.key")["key_file"] == "link.key"
    for near in "udpin:localhost:1", "udpin:[::1]:1", "udpin:127.0.0.2:1", "/dev/ttyUSB0:57600":
        assert parameters(radio=f"mavlink:{near}")["radio"].endswith(near)


@pytest.mark.parametrize("port", ["udpin:0.0.0.0:14571", "mavlink:udpin:[::]:1", "udpin:drone:1"])
def test_the_poses_port_takes_the_waiver_since_no_key_signs_it(tmp_path, port):
    def pose(**arguments):
        given = {"mavlink": port} | arguments
        processes = plan("onboard", given, config=ROOT / "config", scratch=tmp_path)
        return next(each.parameters for each in processes if each.name == "pose")

    with pytest.raises(InputError, match=r"false poses.*allow_unkeyed"):
        pose(key_file="link.key")
    assert pose(allow_unkeyed="true")["allow_unkeyed"] is True
    assert pose(mavlink="udpin:127.0.0.1:14571")["source"] == "mavlink"


def test_the_manual_closes_the_routers_tcp_port():
    manual = "\n".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    commands = re.findall(r"^ +mavlink-routerd .*", manual, re.MULTILINE)
    assert commands and all(" -t 0 " in command for command in commands)
    assert manual.count("    TcpServerPort = 0") == manual.count("[UdpEndpoint") > 0
