# Starts from the `fast` solution, then trains the three heads and the last stage of the network
# that they share.
learner:
  kind: finetune
  members:
    deep:
      kind: network
      picture: image
      backbone: efficientnet_b0.ra_in1k
      size: 448
      crop: 1
      spread: true
    handmade: {kind: handmade, picture: image, crop: 1}
  stages: 1
  mirror: true
  training: {rounds: 5, patience: 2, batch_size: 8, optimiser: adamw, learning_rate: 0.000005}
