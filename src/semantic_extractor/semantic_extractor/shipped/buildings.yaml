keep: [flooded building, dry building]
max_side: 256
