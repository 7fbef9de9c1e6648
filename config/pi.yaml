# Raspberry Pi 5.
/**/ttr_segmentation:
  ros__parameters:
    device: cpu
    precision: fp32

# For when it has a segmenter of its own.
/**/semantic_extractor:
  ros__parameters:
    device: cpu
    precision: fp32

# The model works at about 600 pixels across, so wider pictures only cost time.
/**/camera:
  ros__parameters:
    max_width: 640
