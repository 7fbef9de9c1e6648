# Sourced by scripts/test: builds the workspace with colcon, and sources it.
# Without a sourced ROS 2 installation, it installs one from wheels.
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

install_for_tests
if [ -z "$ROS_DISTRO" ]; then
  # The wheels' CMake files name the include folders of the machine that built them.
  numpy_include=$(python -c 'import numpy; print(numpy.get_include())')
  python_include=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
  { grep -rlZ --include='*.cmake' /opt/python/cp "$venv/share" || true; } | xargs -0r sed -i -E \
    -e "s#/opt/python/cp[^\";]*/numpy/_?core/include#$numpy_include#g" \
    -e "s#/opt/python/cp[^\";]*/include/python3[.0-9]*#$python_include#g"
  export AMENT_PREFIX_PATH=$venv CMAKE_PREFIX_PATH=$venv
fi

workspace=$venv/workspace
# colcon never removes a file that has left the source.
rm -rf "$workspace"/{build,install}/{floodscout,floodscout_{core,io,link,ground,lab},link_sim,semantic_extractor,ttr_segmentation}
mkdir -p "$workspace"
(cd "$workspace" && python -m colcon build --base-paths "$root")
source "$workspace/install/setup.bash"
