# PX4: poses over uXRCE-DDS, and packets through a MAVLink port that has MAV_n_FORWARD.
# Without px4_msgs, add pose:=mavlink or pose:=mavros.
/**/pose:
  ros__parameters:
    source: px4

# PX4's telemetry port has 1,200 bytes a second in all.
/**/downlink:
  ros__parameters:
    cap_bytes_s: 300
