<?xml version="1.0"?>
<package format="3">
  <name>ttr_segmentation</name>
  <version>0.3.0</version>
  <description>Flood segmentation with Temporal Token Reuse.</description>
  <maintainer email="maintainers@floodscout.invalid">Floodscout maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>floodscout_core</exec_depend>
  <exec_depend>floodscout_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
