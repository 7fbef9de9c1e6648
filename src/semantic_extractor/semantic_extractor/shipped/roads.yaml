# Open water is kept, since a road that is deep under it looks no different.
keep: [flooded road, dry road, water]
max_side: 256
