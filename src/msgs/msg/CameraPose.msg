# Where the camera was and where it looked, on WGS 84. A number that is not known is NaN.

# The stamp is on the clock that stamps the images.
std_msgs/Header header

# The same moment in UTC, by GPS. Zero while that is not known.
builtin_interfaces/Time gps_time

# Without a fix, nothing below holds.
bool has_fix
float64 latitude_deg
float64 longitude_deg

# What altitude_m is above.
uint8 ELLIPSOID = 0
uint8 SEA_LEVEL = 1
uint8 HOME = 2
uint8 datum
float64 altitude_m
float64 above_home_m

# Standard deviations.
float64 horizontal_error_m
float64 vertical_error_m

# Turned in this order from looking north with the picture upright: clockwise from true north,
# up from the horizon (-90 looks straight down), and clockwise about the line of sight.
bool has_angles
float64 yaw_deg
float64 pitch_deg
float64 roll_deg
float64 angle_error_deg
