# The published method, with its best network. For another of its five, copy this file and set
# `backbone` to legacy_xception.tf_in1k, inception_v3.tf_in1k, resnet152.tv_in1k (size 224) or
# tf_efficientnetv2_s.in1k (size 384).
learner:
  kind: two_stage
  halves: true
  detector: {backbone: efficientnet_b0.ra_in1k}
  tuning:
    stages: null
    training: {rounds: 20, patience: 5, batch_size: 8, optimiser: adam, learning_rate: 0.000005}
  classifier:
    kind: gradient
    members:
      eye crop: &network
        kind: photo_classifier
        picture: eye_crop
        backbone: inception_resnet_v2.tf_in1k
        size: 299
        hidden: [512, 256]
        stages: 0  # the published learning rate would wreck pretrained layers
      whole photo: {<<: *network, picture: whole_photo}
    training:
      rounds: 100
      patience: 15
      optimiser: adam
      learning_rate: 0.01
      # Averaged weights swing at that rate, unless batches are small and the rate falls.
      batch_size: 8
      schedule: plateau
      plateau_rounds: 2
      plateau_factor: 0.3
fusion:
  sizes: [1]
  always: [eye crop]  # the whole photo is trained only to compare with
