# Where the flood is. "No water seen" includes trees and roofs, which may stand in water.
keep: [flooded building]
merge:
  water: [water, flooded road]
  no water seen: [grass, tree, dry road, dry building, vehicle, pool, background]
max_side: 256
