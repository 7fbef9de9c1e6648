from setuptools import find_packages, setup

NAME = "link_sim"

setup(
    name=NAME,
    version="0.3.0",
    packages=find_packages(),
    extras_require={"test": ["pytest"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
    ],
    entry_points={"console_scripts": [f"link_sim = {NAME}.ros:main"]},
)
