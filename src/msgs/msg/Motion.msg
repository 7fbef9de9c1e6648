# The camera's motion and kind of picture, for the mask with the same header.
std_msgs/Header header

# Row-major. Maps pixels (x, y, 1) of the frame at the last reset to pixels of this frame.
float64[9] homography

# Rises at a cut, a gap, a new size, time running backwards or lost tracking,
# and before a long flight would make the matrix ill-conditioned.
# Homographies can be compared only while it stays the same.
uint32 reset_count

# The frame is mono or in false colour, as thermal ones are, so its mask is not put on a map.
bool unvalidated
