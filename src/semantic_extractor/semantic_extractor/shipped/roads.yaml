# Open water is kept, since a road that is deep under it looks no different.
keep: [role water, role dry road]
max_side: 256
