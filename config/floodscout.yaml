# The defaults, in any namespace. docs/options.md describes each.
/**/ttr_segmentation:
  ros__parameters:
    model: default
    reuse: auto
    tau: 0.99
    max_age_frames: 30
    max_age_s: 2.0
    max_wait_frames: 2
    tile_px: 64
    device: auto
    precision: auto
    autostart: true
