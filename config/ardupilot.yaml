# ArduPilot: poses and packets through one MAVLink 2 port. Give it as radio:=mavlink:DEVICE:BAUD.
# With MAVROS or ArduPilot's DDS topics, add pose:=mavros or pose:=ardupilot.
/**/pose:
  ros__parameters:
    source: mavlink

# What a SiK radio has to spare beside the flight's telemetry.
/**/downlink:
  ros__parameters:
    cap_bytes_s: 500
