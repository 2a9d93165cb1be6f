name: North
exports:
  keratoconus:
    export: exports/keratoconus
  progression:
    export: exports/progression
  ulcer:
    export: exports/ulcer
policy:
  minimum_sites: 1
  minimum_patients: 3
