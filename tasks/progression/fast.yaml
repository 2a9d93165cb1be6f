# Linear heads on frozen features of the map, on the risk factors, and on both. All three, and the
# ablation of the factors, are solved from one Gram matrix.
learner:
  kind: closed_form_with_ablation
  members:
    image: &image {kind: network, picture: back_elevation, backbone: efficientnet_b0.ra_in1k}
    table: &table
      kind: columns
      columns: [age, sex, kmax, k1, k2, thinnest, max_back_elevation]
    both: {kind: joined, parts: [*image, *table]}
  ablate: table
  # Only a few numbers survive the noise of a private run.
  private_members:
    map:
      kind: measurements
      picture: back_elevation_values
      aspects: [extreme, profile, asymmetry]
    table: *table
