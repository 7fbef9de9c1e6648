# What the rules of `floodscout ask` need.
keep: [flooded building, dry building, flooded road, dry road]
max_side: 80
