"""Fit the shipped model to your own photos or clips. The same command again resumes."""

import argparse

from floodscout_lab.commands import train
from floodscout_lab.training.recipe import TUNING

execute = train.execute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from_the_start = ("architecture", "encoder", "pretrained", "working_pixels")
    train.add_arguments(parser, defaults=TUNING, without=from_the_start)
