# What has arrived of the mask with the same header. The rest of it is 255.
std_msgs/Header header

uint8 drone
bool time_is_verified
float32 received_share

# The coarsest grid that any of the mask comes from.
uint16 grid_width
uint16 grid_height

# Whether the whole mask is the drone's, pixel for pixel.
bool is_exact
