name: inpainting
network: network

datasets:
  train:
    batch_size: 4 # on each rank
    dataInfo_config: ./config/train_data.yaml
  val:
    batch_size: 8
    val_config: ./config/val_data.yaml

train:
  lr: 2e-3
  steps: 200
  adversarial_weight: 0.01
  save_every: 50

hidden: 32
num_frames: 3
res_h: 48
res_w: 80
kernel_size_h: 7
kernel_size_w: 7
stride_h: 3
stride_w: 3
