from setuptools import find_packages, setup

NAME = "floodscout_link"

setup(
    name=NAME,
    version="0.3.0",
    packages=find_packages(),
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
    ],
    package_data={NAME: ["codec/*.npz"]},
    entry_points={"console_scripts": [f"downlink = {NAME}.ros:main"]},
)
