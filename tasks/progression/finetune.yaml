# Starts from the heads of `fast`, then trains the network's last stage under its head.
learner:
  kind: finetune
  members:
    image: {kind: network, picture: back_elevation_values, backbone: efficientnet_b0.ra_in1k}
    table: &table
      kind: columns
      columns: [age, sex, kmax, k1, k2, thinnest, max_back_elevation]
    measurements: {kind: measurements, picture: back_elevation_values, harmonics: true}
  # Only a few numbers survive the noise of a private run.
  private_members:
    map:
      kind: measurements
      picture: back_elevation_values
      aspects: [extreme, profile, asymmetry]
    table: *table
