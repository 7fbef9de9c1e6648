# What a flood map needs. Cover hides the ground, which may be wet under it.
# A class with no role is kept apart, so that a coarse cell with any of it is never dry.
keep: [role water, role dry road, role flooded building, role none]
merge:
  open dry ground: [role open dry ground]
  cover: [tree, role cover, background]
max_side: 256
