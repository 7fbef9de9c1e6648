uint8 id
string name
bool is_water
uint8[3] color_rgb
