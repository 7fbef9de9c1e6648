# What the filter did to the mask with the same header.
std_msgs/Header header

string task

# The share of the picture that is not 255.
float32 kept_fraction

# The whole mask in the link's packets, losslessly, before and after the filter.
uint32 bytes_before
uint32 bytes_after

float32 filter_ms

# Since the node was activated: inputs that a newer one replaced, and inputs that were unusable.
uint64 frames_dropped
uint64 frames_rejected
