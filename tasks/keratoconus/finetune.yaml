# Starts from the `fast` solution, then trains each map's head and the last stage of its network.
learner:
  kind: finetune
  members:
    sagittal: &map {kind: network, picture: sagittal, backbone: efficientnet_b0.ra_in1k}
    thickness: {<<: *map, picture: thickness}
    front_elevation: {<<: *map, picture: front_elevation}
    back_elevation: {<<: *map, picture: back_elevation}
    shapes:
      kind: joined
      parts:
        - {kind: shape, picture: sagittal}
        - {kind: shape, picture: thickness}
        - {kind: shape, picture: front_elevation}
        - {kind: shape, picture: back_elevation}
    indices:
      kind: columns
      columns: [k1, k2, kmean, kmax, astigmatism, thinnest, pachy_apex, acd, eccentricity]
  stages: 1
  mirror: true
  training: {rounds: 5, patience: 2, optimiser: adamw, learning_rate: 0.000005}
  # Only a few numbers survive the noise of a private run.
  private_members:
    sagittal: &few
      kind: measurements
      picture: sagittal_values
      aspects: [extreme, profile, asymmetry]
    thickness: {<<: *few, picture: thickness_values}
    front_elevation: {<<: *few, picture: front_elevation_values}
    back_elevation: {<<: *few, picture: back_elevation_values}
    indices:
      kind: columns
      columns: [k1, k2, kmean, kmax, astigmatism, thinnest, pachy_apex, acd, eccentricity]
# The networks read colours, which stand for other values at another site. Shapes do not depend on
# the colour scale, so they always vote, and a network abstains on a case that is unfamiliar to it.
fusion: {always: [shapes]}
guarded: [sagittal, thickness, front_elevation, back_elevation]
