# An ε for the whole job, which its tasks share evenly, or `none` for exact sums.
privacy: none

tasks:
  keratoconus:
    recipe: fast # or finetune, paper, or a file of your own
    # Each site maps its own words to these classes. Agree on the definitions first.
    classes:
      diagnosis:
        normal: No sign of ectasia in either eye
        suspect: Tomography that suggests ectasia, without clinical signs
        keratoconus: Ectasia on tomography, with at least one clinical sign
  esi:
  staging:
  progression:
  ulcer:
    # Without this, every admitted site that offers the task takes part.
    sites: [Hospital A, Hospital B, Hospital C]
