# NVIDIA Jetson. A torch without CUDA then stops the launch, and does not fly slowly on the CPU.
/**/ttr_segmentation:
  ros__parameters:
    device: cuda
    precision: fp16
