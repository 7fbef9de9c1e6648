"""Answers to questions on a mask, by rules. The page and the `ask` command share them."""
