"""For a workstation: datasets, training, labelling, benchmarks and the papers' studies."""
