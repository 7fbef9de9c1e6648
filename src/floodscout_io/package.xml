<?xml version="1.0"?>
<package format="3">
  <name>floodscout_io</name>
  <version>0.1.0</version>
  <description>Reads and writes videos and photos.</description>
  <maintainer email="maintainers@floodscout.invalid">Floodscout maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>floodscout_core</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
