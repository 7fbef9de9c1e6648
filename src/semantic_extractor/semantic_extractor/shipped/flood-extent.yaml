# Where the flood is. "No water seen" includes trees and roofs, which may stand in water.
keep: [role flooded building]
merge:
  water: [role water]
  no water seen: [role open dry ground, role dry road, role cover, role none]
max_side: 256
