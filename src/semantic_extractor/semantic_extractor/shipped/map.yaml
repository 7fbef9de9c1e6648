# What a flood map needs. Cover hides the ground, which may be wet under it.
keep: [water, flooded road, dry road, flooded building]
merge:
  open dry ground: [grass]
  cover: [tree, dry building, vehicle, pool, background]
max_side: 256
