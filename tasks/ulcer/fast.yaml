# Linear heads on frozen deep features and on handcrafted ones. Lesions are small, so the network
# sees the middle of the photo at 448 pixels, and each feature's std is kept with its mean.
# `stain` looks closer, at the green channel alone; `deep` also covers the cornea's rim.
learner:
  kind: closed_form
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
