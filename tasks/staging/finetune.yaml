# Starts both stages at the `fast` solution, then trains the last stage of each network. A round
# is kept only if it does better on the validation patients.
learner:
  kind: two_stage
  detector: {backbone: efficientnet_b0.ra_in1k}
  tuning:
    stages: 1
    training: {rounds: 5, batch_size: 8, learning_rate: 0.00002}
  classifier:
    kind: finetune
    mirror: true
    training: {rounds: 5, learning_rate: 0.000005}
    members:
      eye crop: &network
        kind: network
        picture: eye_crop
        backbone: efficientnet_b0.ra_in1k
      whole photo: {<<: *network, picture: whole_photo}
