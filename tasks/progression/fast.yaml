# Linear heads on frozen features of the redrawn map, on the risk factors, and on the map's
# measurements. None joins the map to the factors: its totals would give a patient's factors to
# whoever holds their scan.
learner:
  kind: closed_form_with_ablation
  members:
    image: {kind: network, picture: back_elevation_values, backbone: efficientnet_b0.ra_in1k}
    table: &table
      kind: columns
      columns: [age, sex, kmax, k1, k2, thinnest, max_back_elevation]
    measurements: {kind: measurements, picture: back_elevation_values, harmonics: true}
  ablate: table
  # Only a few numbers survive the noise of a private run.
  private_members:
    map:
      kind: measurements
      picture: back_elevation_values
      aspects: [extreme, profile, asymmetry]
    table: *table
