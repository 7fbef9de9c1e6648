# NVIDIA Jetson. A torch without CUDA is then refused, and does not fly slowly on the CPU.
/**/ttr_segmentation:
  ros__parameters:
    device: cuda
    precision: fp16

# For when it has a segmenter of its own.
/**/semantic_extractor:
  ros__parameters:
    device: cuda
    precision: fp16
