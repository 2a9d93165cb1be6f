name: Hospital A # exactly as in the invitation

# List only the tasks that you have. A relative path starts at this file's folder.
exports:
  keratoconus:
    export: exports/keratoconus
    columns: {patient: MRN, diagnosis: Dx} # corneafed's name: yours
    words:
      diagnosis: {KC: keratoconus, FFKC: suspect, NAD: normal} # your word: the job's class
  ulcer:
    export: exports/ulcer

# These are the defaults. No coordinator can loosen them.
policy:
  require_approval: true
  require_privacy: false
  lifetime_epsilon: 10
  minimum_patients: 10
  minimum_sites: 3
  single_site_jobs: false
