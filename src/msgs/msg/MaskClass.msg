uint8 id
# For people. Programs go by the role.
string name
# One of: water, flooded building, open dry ground, dry road, cover, none.
# If it is empty, only is_water and the exact names of the built-in classes give one.
string role
# Whether the role is water.
bool is_water
uint8[3] color_rgb
