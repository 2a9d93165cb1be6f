# Adds a network for each map, redrawn on the standard scale, to the measurements of `fast`. It
# solves for their heads, then trains those and the last stage of each network.
learner:
  kind: finetune
  members:
    sagittal: &map {kind: network, picture: sagittal_values, backbone: efficientnet_b0.ra_in1k}
    thickness: {<<: *map, picture: thickness_values}
    front_elevation: {<<: *map, picture: front_elevation_values}
    back_elevation: {<<: *map, picture: back_elevation_values}
    measurements:
      kind: joined
      parts:
        - &measured {kind: measurements, picture: sagittal_values, harmonics: true}
        - {<<: *measured, picture: thickness_values}
        - {<<: *measured, picture: front_elevation_values}
        - {<<: *measured, picture: back_elevation_values}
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
# `shapes` needs no values, but cannot tell how large anything is. It answers only when alone.
fusion: {always: [measurements], fallback: [shapes]}
guarded: [sagittal, thickness, front_elevation, back_elevation]
