# The simulated link from the drone to the ground.
std_msgs/Header header

float64 distance_m
float64 snr_db
float64 rate_bit_s
bool is_out

# Queueing, transmission and propagation of the last packet delivered. NaN before the first.
float64 latency_ms
uint64 queued_bytes

# Since the node was activated.
uint64 offered
uint64 delivered
uint64 delivered_bytes
uint64 lost
uint64 lost_in_outage
uint64 overflowed
uint64 too_large
