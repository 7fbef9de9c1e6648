cmake_minimum_required(VERSION 3.16)
project(floodscout NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)

ament_python_install_package(${PROJECT_NAME})
install(PROGRAMS bin/floodscout DESTINATION bin)
install(DIRECTORY "${root}/launch" "${root}/config" DESTINATION share/${PROJECT_NAME})

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(suite "${root}/test" WORKING_DIRECTORY "${root}" TIMEOUT 1800)
endif()

ament_package()
