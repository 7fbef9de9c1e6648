# One packet on the radio link.
uint8[] data
