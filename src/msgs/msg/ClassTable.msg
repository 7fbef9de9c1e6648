# What the ids in a mask mean.

# Filtered out, lost or never seen. It is never background and never dry.
uint8 UNKNOWN = 255

MaskClass[] classes
