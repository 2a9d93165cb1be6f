# Starts from the `fast` solution, then trains each network's last stage and the three heads
# that share it.
learner:
  kind: finetune
  members:
    deep: &deep
      kind: network
      picture: image
      backbone: efficientnet_b0.ra_in1k
      size: 448
      crop: 1
      spread: true
    stain: {<<: *deep, kind: stain, crop: 0.6}
    handmade: {kind: handmade, picture: image, crop: 1}
  # Only a few numbers survive the noise of a private run.
  private_members:
    staining: {kind: staining, picture: image}
  stages: 1
  mirror: true
  training: {rounds: 5, patience: 2, batch_size: 8, optimiser: adamw, learning_rate: 0.000005}
