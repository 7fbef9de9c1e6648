# What a flood map needs. Cover hides the ground, which may be wet under it.
keep: [role water, role dry road, role flooded building]
merge:
  open dry ground: [role open dry ground]
  cover: [tree, role cover, role none]
max_side: 256
