# A mask that says what it holds and what it lacks.
std_msgs/Header header

# Class ids as mono8. 255 is unknown: dropped by the task, lost on the link, or never seen.
sensor_msgs/Image mask

# Empty if it is not known. A merged group goes by the id of one of its members.
ClassTable classes

# The task that made it. Empty for a segmenter's own mask, or while that is not known.
string task

# The ids that are kept wherever they were seen. The absence of any other id says nothing.
uint8[] preserves

# The filter was given the whole picture, so its 255s are ground that it saw and left out.
bool saw_all

# A learned filter's fingerprint, by which its own ground model knows its masks.
string weights

# The task and the class table have not arrived yet, so nothing is known to be preserved.
bool description_lost

# Set if some of it arrived in less detail than the drone had: the coarsest grid. Small things of
# any class may then be missing, and 255 may hide anything.
uint16 coarse_width
uint16 coarse_height

# What did not arrive, in the mask's pixels.
sensor_msgs/RegionOfInterest[] lost

# The size of the camera's image, which Motion refers to. 0 on the ground.
uint32 source_width
uint32 source_height
