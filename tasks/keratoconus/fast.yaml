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
fusion: {always: [measurements], fallback: [shapes]}
