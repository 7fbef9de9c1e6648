cmake_minimum_required(VERSION 3.16)
project(floodscout NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)

find_package(Python3 REQUIRED COMPONENTS Interpreter)

ament_python_install_package(${PROJECT_NAME})

# Like the nodes, these run on the Python that built them, whether or not its environment is active.
foreach(program floodscout demo_flight)
  configure_file(bin/${program}.in bin/${program} @ONLY)
endforeach()
install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/bin/floodscout" DESTINATION bin)
install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/bin/demo_flight" DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY "${root}/launch" "${root}/config" DESTINATION share/${PROJECT_NAME})

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(suite "${root}/test" WORKING_DIRECTORY "${root}" TIMEOUT 3600)
endif()

ament_package()
