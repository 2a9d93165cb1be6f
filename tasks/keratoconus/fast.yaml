# Linear heads on measurements of the maps' values, together and map by map, and on the indices.
learner:
  kind: closed_form
  members:
    measurements:
      kind: joined
      parts:
        - &sagittal {kind: measurements, picture: sagittal_values, harmonics: true}
        - &thickness {<<: *sagittal, picture: thickness_values}
        - &front {<<: *sagittal, picture: front_elevation_values}
        - &back {<<: *sagittal, picture: back_elevation_values}
    sagittal: *sagittal
    thickness: *thickness
    front_elevation: *front
    back_elevation: *back
    indices:
      kind: columns
      columns: [k1, k2, kmean, kmax, astigmatism, thinnest, pachy_apex, acd, eccentricity]
    shapes:
      kind: joined
      parts:
        - {kind: shape, picture: sagittal}
        - {kind: shape, picture: thickness}
        - {kind: shape, picture: front_elevation}
        - {kind: shape, picture: back_elevation}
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
